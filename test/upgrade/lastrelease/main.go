// Lastrelease is what the upgrade test builds against the last release, so it uses only what
// that release's docs show. It is a replica of the test's operator, or else a local cluster:
//
//	lastrelease DATA-DIRECTORY
//
// prints the cluster's kubeconfig as a JSON string, and stops the cluster when its input ends.
package main

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"

	"github.com/vane/vane/pkg/envtest"
	"github.com/vane/vane/test/replicas/operator"
)

func main() {
	operator.RunIfAsked(nil)
	if err := serveCluster(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func serveCluster(dataDir string) error {
	cluster := &envtest.Environment{UseExistingCluster: new(false)}
	cluster.ControlPlane.Etcd = &envtest.Etcd{DataDir: dataDir}
	if _, err := cluster.Start(); err != nil {
		return err
	}
	printErr := json.NewEncoder(os.Stdout).Encode(string(cluster.KubeConfig))
	_, waitErr := io.Copy(io.Discard, os.Stdin)
	return errors.Join(printErr, waitErr, cluster.Stop())
}
