package controlplane

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// Loopback is where the control plane listens.
const Loopback = "127.0.0.1"

// These ports lie below every system's ephemeral range, so neither an outgoing
// connection nor a listener on port 0 takes one before its server is up, or
// while it restarts.
const firstPort, lastPort = 20000, 29999

// A Port is a free TCP port. No other Port, in any process, has the same
// number as long as this one is reachable.
type Port struct {
	Number int
	// The UDP port of the same number serves as the lock: it does not hinder
	// the server, and cannot outlive this process.
	claim net.PacketConn
}

// ReservePort finds a port that is free on host.
func ReservePort(host string) (*Port, error) {
	var err error
	for range 200 {
		port := &Port{Number: firstPort + rand.IntN(lastPort-firstPort+1)}
		if port.claim, err = net.ListenPacket("udp", net.JoinHostPort(Loopback, port.String())); err != nil {
			continue
		}
		if err = CheckFree(net.JoinHostPort(host, port.String())); err == nil {
			return port, nil
		}
		_ = port.claim.Close()
	}
	return nil, fmt.Errorf("find a free port on %s: %w", host, err)
}

func (p *Port) String() string { return strconv.Itoa(p.Number) }

// CheckFree returns an error if a server could not listen on address.
func CheckFree(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}
