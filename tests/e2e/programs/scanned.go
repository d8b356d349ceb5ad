// Reaches the kernel through Go's runtime, its standard library and a raw wrapper.
package main

import (
	"fmt"
	"os"
	"syscall"
	"time"
)

func main() {
	time.Sleep(time.Millisecond)
	if _, _, errno := syscall.RawSyscall(syscall.SYS_GETPGID, 0, 0, 0); errno != 0 {
		panic(errno)
	}
	if err := os.Mkdir("folder", 0o700); err != nil {
		panic(err)
	}
	if err := os.Remove("folder"); err != nil {
		panic(err)
	}
	fmt.Println("done")
}
