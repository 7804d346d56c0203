package main

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
)

// connection is a TCP connection of the operator, below TLS and HTTP/2.
type connection struct {
	net.Conn
	network *network
	doom    atomic.Pointer[outcome] // cutOff or abandoned
	closed  chan struct{}
	closing sync.Once
}

func (n *network) dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, protocol, address)
	if err != nil {
		return nil, err
	}
	c := &connection{Conn: conn, network: n, closed: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.connections[c] = true
	return c, nil
}

// doomConnections makes the open connections break, or fall silent, at their next data.
func (n *network) doomConnections(doom outcome) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.connections {
		c.doom.Store(&doom)
	}
}

func (c *connection) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	doom := c.doom.Load()
	if doom == nil || n == 0 {
		return n, err
	}
	defer c.network.note(*doom, "")
	if *doom == cutOff {
		_ = c.Close()
		return c.network.intN(n), syscall.ECONNRESET
	}
	// Requests still reach the server, which is worse than if they didn't.
	_, _ = io.Copy(io.Discard, c.Conn)
	<-c.closed
	return 0, net.ErrClosed
}

func (c *connection) Close() error {
	c.closing.Do(func() { close(c.closed) })
	c.network.mu.Lock()
	delete(c.network.connections, c)
	c.network.mu.Unlock()
	return c.Conn.Close()
}
