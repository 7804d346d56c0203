package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	ctrl "github.com/vane/vane"
	websitev1 "github.com/vane/vane/examples/website/api/v1"
	"github.com/vane/vane/internal/localcluster/setup"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/predicate"
	"github.com/vane/vane/pkg/reconcile"
)

const (
	failingSite = "docs"
	stampedName = "sync-state"
)

// inspectorAddress returns an address that the tour can print: that in VANE_INSPECT or
// the usual one, with a free port in place of one that is 0 or taken.
func inspectorAddress() (string, error) {
	wanted := cmp.Or(os.Getenv("VANE_INSPECT"), ":8082")
	host, port, err := net.SplitHostPort(wanted)
	if err != nil {
		return "", fmt.Errorf("--stay needs the inspector, but VANE_INSPECT has no address for it: %w", err)
	}
	if host != "" && host != "localhost" && host != "127.0.0.1" {
		return wanted, nil // the manager judges it
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+port)
	if err != nil {
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return "", fmt.Errorf("finding a port for the inspector: %w", err)
		}
	}
	return listener.Addr().String(), listener.Close()
}

// stamper has a common mistake: it writes the time on every reconcile, and each
// write wakes the next.
type stamper struct{ client.Client }

func (s stamper) Reconcile(ctx context.Context, state *corev1.ConfigMap) (ctrl.Result, error) {
	state.Data = map[string]string{"lastSync": time.Now().Format(time.RFC3339Nano)}
	return ctrl.Result{}, s.Update(ctx, state)
}

func addStamper(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).
		Named("stamper").
		For(&corev1.ConfigMap{}).
		WithEventFilter(predicate.NewPredicateFuncs(func(obj client.Object) bool { return obj.GetName() == stampedName })).
		Complete(reconcile.AsReconciler(mgr.GetClient(), stamper{mgr.GetClient()}))
}

// stay leaves things to find in the inspector, and waits for an interrupt.
func (t *tour) stay(ctx context.Context) error {
	t.heading("6. Stay, with a healthy site and two faults to find in the inspector.")
	healthy := &websitev1.Website{ObjectMeta: t.named("shop"), Spec: websitev1.WebsiteSpec{Content: contentName, Replicas: 2}}
	failing := &websitev1.Website{ObjectMeta: t.named(failingSite), Spec: websitev1.WebsiteSpec{Content: contentName}}
	obstacle := &corev1.Service{ObjectMeta: t.named(failingSite), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	stamped := &corev1.ConfigMap{ObjectMeta: t.named(stampedName), Data: map[string]string{"lastSync": "never"}}
	for _, obj := range []client.Object{stamped, obstacle, healthy, failing} {
		if err := t.client.Create(ctx, obj); err != nil {
			return err
		}
		t.removeLater(obj)
	}
	t.say("a faulty controller now rewrites ConfigMap %s on every reconcile", stampedName)
	if err := await(ctx, "the failure of "+failingSite, func(ctx context.Context) error {
		err := t.read(ctx, failing)
		if ready := meta.FindStatusCondition(failing.Status.Conditions, websitev1.Ready); ready == nil || ready.Reason != "Failed" {
			return errors.Join(err, errors.New("it has reported none"))
		}
		return err
	}); err != nil {
		return err
	}
	t.say("Website %s fails, since someone else's Service has its name", failingSite)

	t.heading("The inspector is at http://" + t.inspector)
	fmt.Printf("Or ask it from a terminal: go run ./cmd/vane why website/%s --inspector %s\n", failingSite, t.inspector)
	if err := t.showKubectl(); err != nil {
		return err
	}
	fmt.Println("Press Ctrl-C to stop.")
	<-ctx.Done()
	return nil
}

// showKubectl prints commands that look at the two sites, and mend the one that fails.
func (t *tour) showKubectl() error {
	if !t.local {
		t.heading("To mend it, with the kubeconfig that you gave:")
	} else if path, err := t.writeKubeconfig(); err != nil {
		return fmt.Errorf("writing a kubeconfig: %w", err)
	} else {
		t.heading("To mend it, in another terminal:")
		fmt.Println("    " + setup.Export("KUBECONFIG", path))
	}
	fmt.Printf("    kubectl -n %s get websites\n", t.namespace)
	fmt.Printf("    kubectl -n %s delete service %s\n\n", t.namespace, failingSite)
	return nil
}

// writeKubeconfig saves the local cluster's credentials until the tour ends.
func (t *tour) writeKubeconfig() (path string, err error) {
	content, err := setup.Kubeconfig(t.config, "vane-tour", t.namespace)
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp("", "vane-tour-*.kubeconfig")
	if err != nil {
		return "", err
	}
	t.undo = append(t.undo, func(context.Context) error { return os.Remove(file.Name()) })
	_, err = file.Write(content)
	return file.Name(), errors.Join(err, file.Close())
}
