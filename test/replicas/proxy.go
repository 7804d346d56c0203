//go:build unix

package replicas

import (
	"context"
	"net"
	"sync"
	"testing"
)

// proxy is the network between one replica and the test's API server. While it is cut,
// nothing passes and nobody is told. What was sent meanwhile arrives afterwards.
type proxy struct {
	address string
	cut     sync.RWMutex // write-locked while it is cut
}

func newProxy(t *testing.T, server string) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	p := &proxy{address: listener.Addr().String()}
	var work sync.WaitGroup
	t.Cleanup(work.Wait)
	context.AfterFunc(t.Context(), func() { listener.Close() })
	work.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", server)
			if err != nil {
				near.Close()
				continue
			}
			work.Go(func() { p.pass(near, far) })
			work.Go(func() { p.pass(far, near) })
		}
	})
	return p
}

func (p *proxy) pass(from, to net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		p.cut.RLock()
		p.cut.RUnlock() //nolint:staticcheck // It only waits for the cut to end.
		if _, failed := to.Write(buffer[:n]); err != nil || failed != nil {
			return
		}
	}
}

func (p *proxy) cutOff() (mend func()) {
	p.cut.Lock()
	return sync.OnceFunc(p.cut.Unlock)
}
