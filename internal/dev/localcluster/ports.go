package localcluster

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// Ports are taken from below those that the kernel hands to outgoing connections, so that none of
// those takes a node's port while the node is down. They come in blocks, and a process owns a block
// for as long as it listens on the first port. So two processes never choose the same port, though
// neither has started its nodes yet.
const firstPort, blockSize, blocks = 12000, 50, 400

var ports struct {
	sync.Mutex
	claims    []net.Listener // held until the process ends
	next, end int
}

// FreeAddresses returns loopback addresses that are free for both TCP and UDP, and that no other call
// returns while this process lives, in this process or another.
func FreeAddresses(count int) ([]string, error) {
	var addresses []string
	for range count {
		streams, packets, err := Listen()
		if err != nil {
			return nil, err
		}
		if err := errors.Join(streams.Close(), packets.Close()); err != nil {
			return nil, err
		}
		addresses = append(addresses, streams.Addr().String())
	}
	return addresses, nil
}

// Listen listens on a free address for both TCP and UDP.
func Listen() (net.Listener, net.PacketConn, error) {
	ports.Lock()
	defer ports.Unlock()
	for {
		if ports.next == ports.end && !claimBlock() {
			return nil, nil, fmt.Errorf("found no free loopback port between %d and %d", firstPort, firstPort+blocks*blockSize)
		}
		address := loopback(ports.next)
		ports.next++
		streams, err := net.Listen("tcp", address)
		if err != nil {
			continue
		}
		if packets, err := net.ListenPacket("udp", address); err == nil {
			return streams, packets, nil
		}
		_ = streams.Close()
	}
}

func claimBlock() bool {
	for _, block := range rand.Perm(blocks) {
		first := firstPort + block*blockSize
		if claim, err := net.Listen("tcp", loopback(first)); err == nil {
			ports.claims, ports.next, ports.end = append(ports.claims, claim), first+1, first+blockSize
			return true
		}
	}
	return false
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }
