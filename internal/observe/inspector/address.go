package inspector

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// Loopback returns the address to listen on, which it makes sure is a loopback one.
// An address without a host, such as ":8082", means 127.0.0.1.
func Loopback(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("%q is no address with a port, such as \":8082\"", address)
	case host == "" || strings.EqualFold(host, "localhost"):
		// No resolver gets a say in what localhost is.
		return net.JoinHostPort("127.0.0.1", port), nil
	case !isLoopback(host):
		return "", fmt.Errorf("%q is not a loopback address. The inspector has no authentication, so use \":%s\" and kubectl port-forward", address, port)
	}
	return net.JoinHostPort(host, port), nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// namesLoopback reports whether a Host header does. Any other name may be that of a
// web site which has made it resolve to this machine. A forwarded port may be any.
func namesLoopback(header string) bool {
	host, _, err := net.SplitHostPort(header)
	if err != nil {
		host, _, err = net.SplitHostPort(header + ":80")
	}
	return err == nil && isLoopback(host)
}
