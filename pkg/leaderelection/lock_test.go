package leaderelection

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
)

func TestNamespaceDefaultsToThePods(t *testing.T) {
	file := filepath.Join(t.TempDir(), "namespace")
	if err := os.WriteFile(file, []byte("operators\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	o := Options{LeaderElectionID: "demo"}
	if err := o.complete(file); err != nil || o.LeaderElectionNamespace != "operators" {
		t.Errorf("got namespace %q and %v", o.LeaderElectionNamespace, err)
	}
}

func TestOptionsThatCannotWorkAreRefused(t *testing.T) {
	for want, o := range map[string]Options{
		"LeaderElectionID must be":  {LeaderElectionNamespace: "ns"},
		`"My_Operator" cannot name`: {LeaderElectionNamespace: "ns", LeaderElectionID: "My_Operator"},
		"unable to find leader election namespace: not running in-cluster, please specify LeaderElectionNamespace": {LeaderElectionID: "demo"},
		`"a.b" cannot name a namespace`: {LeaderElectionNamespace: "a.b", LeaderElectionID: "demo"},
		`"configmaps" is not supported`: {LeaderElectionNamespace: "ns", LeaderElectionID: "demo", LeaderElectionResourceLock: "configmaps"},
		"LeaderElectionLabels":          {LeaderElectionNamespace: "ns", LeaderElectionID: "demo", LeaderLabels: map[string]string{"a": "b c"}},
	} {
		if err := o.complete(filepath.Join(t.TempDir(), "absent")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestLocksHaveTheirOwnIdentityAndLeaveTheConfigAlone(t *testing.T) {
	config := &rest.Config{Host: "https://127.0.0.1:1"}
	identities := map[string]bool{}
	for range 2 {
		lock, err := NewResourceLock(config, nil, Options{LeaderElection: true, LeaderElectionNamespace: "ns", LeaderElectionID: "demo", RenewDeadline: 10})
		if err != nil {
			t.Fatal(err)
		}
		identities[lock.Identity()] = true
	}
	if len(identities) != 2 || config.UserAgent != "" || config.Timeout != 0 {
		t.Errorf("identities %v, config %+v", identities, config)
	}
	if lock, err := NewResourceLock(config, nil, Options{}); lock != nil || err != nil {
		t.Errorf("without LeaderElection: got %v, %v", lock, err)
	}
}
