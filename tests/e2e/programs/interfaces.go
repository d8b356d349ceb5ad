// Prints each network interface with its addresses.
package main

import (
	"fmt"
	"log"
	"net"
)

func main() {
	interfaces, err := net.Interfaces()
	if err != nil {
		log.Fatal(err)
	}
	for _, each := range interfaces {
		addresses, err := each.Addrs()
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(each.Name, addresses)
	}
}
