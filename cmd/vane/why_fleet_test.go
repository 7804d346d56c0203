package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/cluster"
	"github.com/vane/vane/pkg/fleet"
	"github.com/vane/vane/pkg/reconcile"
)

func TestWhyTellsTheClustersOfAFleetApart(t *testing.T) {
	ns, address := testenv.Namespace(t), fmt.Sprint("127.0.0.1:", testenv.FreePort())
	t.Setenv("VANE_INSPECT", address)
	options := ctrl.Options{Logger: logr.Discard()}
	options.Metrics.BindAddress, options.Controller.SkipNameValidation = "0", new(true)
	mgr, err := ctrl.NewManager(testenv.Config(t), options)
	testenv.Must(t, err)
	f, err := fleet.New(mgr, fleet.Options{Cluster: func(o *cluster.Options) { o.Cache.DefaultNamespaces = map[string]cache.Config{ns: {}} }})
	testenv.Must(t, err)
	join := func(name string, config *rest.Config, configMaps ...string) {
		admin, err := client.New(config, client.Options{})
		testenv.Must(t, errors.Join(err, f.Add(name, config)))
		testenv.Must(t, client.IgnoreAlreadyExists(admin.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns}})))
		for _, name := range configMaps {
			testenv.Must(t, admin.Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name}}))
		}
	}
	join("eu", testenv.Config(t), "both")
	join("capi/us", testenv.SecondServer(t), "both", "single")
	testenv.Must(t, ctrl.NewControllerManagedBy(mgr).InFleet(f).For(&corev1.ConfigMap{}).
		Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			switch {
			case req.Name == "single":
				report := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: "report"}}
				return ctrl.Result{RequeueAfter: time.Hour}, client.IgnoreAlreadyExists(f.ManagerClient().Create(ctx, report))
			case fleet.ClusterName(ctx) == "eu":
				return ctrl.Result{}, reconcile.TerminalError(errors.New("no disk"))
			}
			return ctrl.Result{}, nil
		})))
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	defer func() {
		cancel()
		testenv.Must(t, <-stopped)
	}()

	says := func(args string, phrases ...string) (text string) {
		t.Helper()
		for _, phrase := range phrases {
			testenv.Eventually(t, fmt.Sprintf("%s to say %q", args, phrase), func() bool {
				out, err := execute(strings.Fields(args)...)
				text = fmt.Sprint(out, err)
				return strings.Contains(text, phrase)
			})
		}
		return text
	}
	says("why cm/single", "ConfigMap "+ns+"/single in cluster capi/us\n", "wrote   create Secret "+ns+"/report in the manager's cluster",
		"waiting for a timer; runs next in ")
	says("why secret/report", "Secret "+ns+"/report\n", "for ConfigMap "+ns+"/single in cluster capi/us: succeeded")
	says(cobra.ShellCompNoDescRequestCmd+" why secret/rep", "secret/report\n")
	says("why cm/both", `"both" is in 2 clusters, so name one: capi/us, eu`)
	says("why cm/both --cluster eu", "no disk")
	if text := says("why cm/both --cluster capi/us", "succeeded"); strings.Contains(text, "no disk") {
		t.Errorf("one cluster has the other's failure:\n%s", text)
	}
	says("why cm/both --cluster=", "both in the manager's cluster; it knows that name in capi/us, eu")
	says("why cm/single --cluster us", "single in cluster us; it knows that name in capi/us")
	says(cobra.ShellCompNoDescRequestCmd+" why cm/both --cluster=", "capi/us\neu\n")

	testenv.Must(t, f.Add("closed", testenv.User(t, "nobody")))
	says("why cm/both --cluster closed", "in cluster closed, which is not ready: ", `resources: ["configmaps"], verbs: ["list", "watch"]}`)

	f.Remove("eu")
	says("why cm/both", "both in cluster capi/us\n")
}
