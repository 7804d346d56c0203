package browser

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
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

func TestTwoHundredClustersMakeShortPages(t *testing.T) {
	const markup = `<b id=made>&#?'`
	o := startOperator(t, ctrl.Options{})
	meta := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: o.namespace, Name: name} }
	must(t, o.GetClient().Create(t.Context(), &corev1.ConfigMap{ObjectMeta: meta("settings")}))
	f, err := fleet.New(o, fleet.Options{Cluster: func(c *cluster.Options) { c.Cache.DefaultNamespaces = map[string]cache.Config{o.namespace: {}} }})
	must(t, err)
	must(t, ctrl.NewControllerManagedBy(o).InFleet(f).Named("sites").For(&corev1.ConfigMap{}).Owns(&corev1.Secret{}).
		Complete(reconcile.Func(func(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
			if fleet.ClusterName(ctx) != markup {
				return ctrl.Result{}, nil
			}
			err := client.IgnoreAlreadyExists(f.ManagerClient().Create(ctx, &corev1.ServiceAccount{ObjectMeta: meta("report")}))
			return ctrl.Result{}, reconcile.TerminalError(errors.Join(err, errors.New("no disk")))
		})))
	must(t, errors.Join(f.Add(markup, testenv.Config(t)), f.Add("forbidden", testenv.User(t, "nobody"))))
	down := &rest.Config{Host: fmt.Sprint("https://127.0.0.1:", testenv.FreePort())}
	for i := range 198 {
		if i < 6 {
			must(t, f.Add(fmt.Sprint("lost-", i), down))
		} else {
			must(t, f.Add(fmt.Sprintf("edge-%03d", i), testenv.Config(t)))
		}
	}

	b := open(t, o.url)
	short := func(name string) {
		t.Helper()
		if elements := evaluate[int](b, `document.querySelectorAll("*").length`); elements > 1000 {
			t.Errorf("%s has %d elements", name, elements)
		}
		if evaluate[bool](b, `Boolean(document.querySelector("#made"))`) {
			t.Errorf("%s has an element that was made from text", name)
		}
		b.looksRight(name)
	}
	b.sees("Not ready: 7 of 200 clusters", "lost-0 Not ready it can't be reached", "connection refused", `controller "sites" can't watch`,
		"settings in "+markup+" Failing", "193 objects in 194 clusters")
	short("fleet-overview")

	b.click("settings in " + markup)
	b.sees("in cluster "+markup, "report in the manager's cluster", `--cluster '<b id=made>&#?'\'''`)
	short("fleet-timeline")

	b.click("Cache")
	b.sees("ConfigMap v1 1 failing", "in 194 clusters", "forbidden: ")
	short("fleet-cache")

	b.click("194 clusters")
	b.sees(markup+" 1 failing", "The first 50 of 200")
	short("fleet-clusters")
	do(b, chromedp.SendKeys(chromedp.CSS("#search"), "edge-177"))
	b.sees("Matching “edge-177”")
	b.click("edge-177")
	b.sees("Cluster edge-177", "/settings OK", "Secret v1 Synced")
	short("fleet-cluster")

	b.click("/settings")
	b.sees("in cluster edge-177", "Succeeded")
	revoked := rest.AnonymousClientConfig(testenv.Config(t))
	revoked.BearerToken = "revoked"
	must(t, f.Add("edge-177", revoked))
	b.sees("Its cluster is not ready", "401 Unauthorized")
	b.click("edge-177")
	b.sees("Cluster edge-177 Not ready")

	f.Remove("edge-177")
	b.sees("The operator has no cluster named “edge-177”")
}
