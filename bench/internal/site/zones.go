package site

import (
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

// zones is a relay in front of each server, which holds back what the servers send each other. The
// kernel's netem would cost less, but it takes root, and many kernels are built without it.
type zones struct {
	oneWay time.Duration
	relays sync.Map // of net.PacketConn, by the server's own address

	held, chunks atomic.Int64 // nanoseconds in all, and of how many reads
}

// Separate puts a round trip between the servers that are started from now on.
func (s *Site) Separate(roundTrip time.Duration) { s.zones.oneWay = roundTrip / 2 }

// RoundTrip returns the mean delay that the relays have added, which exceeds the one asked for while
// the machine is busy.
func (s *Site) RoundTrip() time.Duration {
	return time.Duration(2 * s.zones.held.Load() / max(1, s.zones.chunks.Load()))
}

// Route returns the address at which the other servers are to reach the one that listens on address.
func (s *Site) Route(address string) (string, error) {
	z := &s.zones
	if z.oneWay == 0 {
		return address, nil
	}
	server, err := net.ResolveUDPAddr("udp", address)
	if err != nil {
		return "", err
	}
	streams, packets, err := localcluster.Listen()
	if err != nil {
		return "", err
	}
	s.OnClose(func() { _, _ = streams.Close(), packets.Close() })
	z.relays.Store(address, packets)
	go z.relayPackets(packets, server)
	go func() {
		for caller, err := streams.Accept(); err == nil; caller, err = streams.Accept() {
			go z.relayStream(caller, address)
		}
	}()
	return streams.Addr().String(), nil
}

// relayPackets sends each packet on from its sender's relay, so that the answer passes a relay too.
func (z *zones) relayPackets(packets net.PacketConn, server net.Addr) {
	buffer := make([]byte, 64<<10)
	for n, source, err := packets.ReadFrom(buffer); err == nil; n, source, err = packets.ReadFrom(buffer) {
		if sender, known := z.relays.Load(source.String()); known {
			packet := slices.Clone(buffer[:n])
			time.AfterFunc(z.oneWay, func() { _, _ = sender.(net.PacketConn).WriteTo(packet, server) }) // packets get lost
		}
	}
}

// relayStream tells the caller of any failure as a network would, by closing its connection.
func (z *zones) relayStream(caller net.Conn, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		_ = caller.Close()
		return
	}
	go z.pump(caller, server)
	z.pump(server, caller)
}

// pump keeps reading while earlier bytes wait, so the delay does not bound the rate.
func (z *zones) pump(to, from net.Conn) {
	type chunk struct {
		bytes []byte
		read  time.Time
	}
	line := make(chan chunk, 1024)
	go func() {
		defer close(line)
		buffer := make([]byte, 128<<10)
		for n, err := from.Read(buffer); err == nil; n, err = from.Read(buffer) {
			line <- chunk{slices.Clone(buffer[:n]), time.Now()}
		}
	}()
	defer to.Close()
	timer, err := newTimer()
	if err != nil {
		panic(err) // out of descriptors, after which no figure would be true
	}
	defer timer.close()
	for c := range line {
		err := timer.sleep(z.oneWay - time.Since(c.read))
		z.held.Add(int64(time.Since(c.read)))
		z.chunks.Add(1)
		if _, failed := to.Write(c.bytes); errors.Join(err, failed) != nil {
			_ = from.Close() // which ends the line
		}
	}
}
