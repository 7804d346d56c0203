// The local control plane is one executable with three names: etcd,
// kube-apiserver and vane-controllers. Linking it once is much quicker than
// linking three programs that share most of their code.
//
// This directory is not part of Vane's module. Package controlplane embeds it
// and builds it with program.mod and program.sum as its module files.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	_ "time/tzdata" // CronJobs are validated against the time zone database.

	"go.etcd.io/etcd/server/v3/etcdmain"
	"k8s.io/component-base/cli"
	apiserver "k8s.io/kubernetes/cmd/kube-apiserver/app"
)

func main() {
	switch name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe"); name {
	case "etcd":
		etcdmain.Main(os.Args)
	case "kube-apiserver":
		os.Exit(cli.Run(apiserver.NewAPIServerCommand()))
	case "vane-controllers":
		os.Exit(cli.Run(newControllersCommand()))
	default:
		fmt.Fprintf(os.Stderr, "this program must be named etcd, kube-apiserver or vane-controllers, not %s\n", name)
		os.Exit(2)
	}
}
