package chart

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vane/vane/pkg/client"
)

const egress = `
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}
`

// startProxy carries the API server's calls to a Service on to a replica, so the chart's
// webhooks work as they were installed. It returns the API server's configuration for it.
func (c *cluster) startProxy(t *testing.T) string {
	socket := c.file("proxy")
	listener, err := net.Listen("unix", socket)
	must(t, err)
	var running sync.WaitGroup
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		running.Add(1)
		defer running.Done()
		if err := c.tunnel(w, r); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	})}
	running.Go(func() { _ = server.Serve(listener) })
	t.Cleanup(func() {
		must(t, server.Close())
		running.Wait()
	})
	return write(t, c.file("egress.yaml"), fmt.Sprintf(egress, socket))
}

func (c *cluster) tunnel(w http.ResponseWriter, r *http.Request) error {
	address, err := c.endpoint(r.Context(), r.RequestURI)
	if err != nil {
		return err
	}
	callee, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	defer callee.Close()
	caller, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	// The callers see a broken connection for themselves.
	_, _ = io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n")
	var replies sync.WaitGroup
	replies.Go(func() {
		_, _ = io.Copy(caller, callee)
		_ = caller.Close()
	})
	_, _ = io.Copy(callee, caller)
	_ = callee.Close()
	replies.Wait()
	return nil
}

// endpoint finds a ready replica behind a Service's IP address and port.
func (c *cluster) endpoint(ctx context.Context, address string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var service corev1.Service
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: operator}, &service); err != nil {
		return "", err
	}
	selector := labels.SelectorFromSet(service.Spec.Selector)
	for _, port := range service.Spec.Ports {
		for _, r := range c.replicas {
			if address == fmt.Sprint(service.Spec.ClusterIP, ":", port.Port) && selector.Matches(labels.Set(r.pod.Labels)) && r.ready() {
				return r.address(port.TargetPort), nil
			}
		}
	}
	return "", fmt.Errorf("no ready replica is behind %s", address)
}
