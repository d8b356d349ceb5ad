// Prints the first IPv4 address of each name, found by Go's own resolver.
package main

import (
	"context"
	"fmt"
	"net"
	"os"
)

func main() {
	for _, name := range os.Args[1:] {
		found, err := net.DefaultResolver.LookupIP(context.Background(), "ip4", name)
		if err != nil {
			fmt.Println("unknown")
			continue
		}
		fmt.Println(found[0])
	}
}
