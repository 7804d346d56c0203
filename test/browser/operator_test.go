package browser

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	ctrl "github.com/vane/vane"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/cache"
	"github.com/vane/vane/pkg/reconcile"
)

// operator is a running manager of one namespace.
type operator struct {
	ctrl.Manager
	url, address, namespace string
	stop                    func()
}

func startOperator(t *testing.T, options ctrl.Options) *operator {
	return startIn(t, testenv.Namespace(t), testenv.Config(t), options)
}

// startIn starts an operator in a namespace that exists. Its inspector gets a free port, unless the options have one.
func startIn(t *testing.T, namespace string, config *rest.Config, options ctrl.Options) *operator {
	address := cmp.Or(options.InspectBindAddress, fmt.Sprint("127.0.0.1:", testenv.FreePort()))
	o := &operator{url: "http://" + address, address: address, namespace: namespace}
	options.InspectBindAddress, options.Metrics.BindAddress, options.LeaderElectionNamespace = address, "0", namespace
	options.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	options.Controller.SkipNameValidation = new(true)
	config.QPS = -1
	var err error
	o.Manager, err = ctrl.NewManager(config, options)
	must(t, err)

	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- o.Start(ctx) }()
	o.stop = sync.OnceFunc(func() {
		cancel()
		must(t, <-done)
	})
	t.Cleanup(o.stop)
	testenv.Eventually(t, "the inspector listens", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	return o
}

func (o *operator) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: o.namespace, Name: name}
}

// create makes ConfigMaps.
func (o *operator) create(t *testing.T, names ...string) {
	t.Helper()
	for _, name := range names {
		must(t, o.GetClient().Create(t.Context(), &corev1.ConfigMap{ObjectMeta: o.named(name)}))
	}
}

var succeed = reconcile.Func(func(context.Context, ctrl.Request) (ctrl.Result, error) { return ctrl.Result{}, nil })
