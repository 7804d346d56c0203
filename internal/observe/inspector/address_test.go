package inspector

import (
	"net/netip"
	"strings"
	"testing"
)

func TestOnlyLoopbackAddressesAreAccepted(t *testing.T) {
	for address, want := range map[string]string{
		":8082": "127.0.0.1:8082", "localhost:0": "127.0.0.1:0", "127.0.0.2:1": "127.0.0.2:1", "[::1]:8082": "[::1]:8082",
		"0.0.0.0:8082": `use ":8082" and kubectl port-forward`, "[::]:8082": "not a loopback address", "192.0.2.1:80": "not a loopback address",
		"localhost.example:80": "not a loopback address", "8082": `such as ":8082"`, "true": `such as ":8082"`, ":70000": "no address with a port",
	} {
		got, err := Loopback(address)
		if got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %q, %v; want %s", address, got, err, want)
		}
	}
}

func FuzzLoopback(f *testing.F) {
	for _, seed := range []string{":8082", "[::1]:1", "0.0.0.0:1", "LOCALHOST:08", "[127.0.0.1]:1", "[::ffff:127.0.0.1]:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, address string) {
		if got, err := Loopback(address); err == nil {
			if parsed, err := netip.ParseAddrPort(got); err != nil || !parsed.Addr().IsLoopback() || !namesLoopback(got) {
				t.Errorf("%q became %q (%v)", address, got, err)
			}
		}
	})
}
