// Serves the current directory on the address in its argument, and shuts down cleanly on SIGTERM.
package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

func digest(response http.ResponseWriter, request *http.Request) {
	hash := sha256.New()
	if _, err := io.Copy(hash, request.Body); err != nil {
		log.Fatal(err)
	}
	// A collection stops the other goroutines with signals.
	runtime.GC()
	fmt.Fprintf(response, "%x", hash.Sum(nil))
}

func child(response http.ResponseWriter, _ *http.Request) {
	output, err := exec.Command("echo", "from a child").Output()
	fmt.Fprintf(response, "%s%v", output, err)
}

func main() {
	stopping, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	listener, err := net.Listen("tcp", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/", http.FileServer(http.Dir(".")))
	http.HandleFunc("/digest", digest)
	http.HandleFunc("/child", child)
	server := &http.Server{}
	go server.Serve(listener)
	fmt.Println("ready")
	<-stopping.Done()
	fmt.Println("stopped:", server.Shutdown(context.Background()))
}
