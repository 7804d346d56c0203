package faulttest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/vane/vane/pkg/client/apiutil"
	"github.com/vane/vane/pkg/envtest"
)

var (
	namespaces = corev1.Resource("namespaces")
	pods       = corev1.Resource("pods")
)

// server is the cluster that all runs of a scenario share.
type server struct {
	config  *rest.Config
	http    *http.Client
	dynamic dynamic.Interface
	mapper  meta.RESTMapper
	// disposable says that the cluster ends with the test.
	disposable bool
	// hasControllers says that Kubernetes' own controllers run.
	hasControllers bool
	// lock is held for writing by a run that needs the cluster to itself.
	lock *sync.RWMutex

	mu    sync.Mutex
	kinds map[schema.GroupResource]kind
}

// kind is a resource as discovery describes it.
type kind struct {
	schema.GroupVersionResource
	name                 string
	namespaced, listable bool
}

// locksByHost has a *sync.RWMutex for each cluster, since parallel tests may share one.
var locksByHost sync.Map

// connect starts a cluster, or prepares the given one.
func connect(scenario Scenario, cleanup func(func())) (*server, error) {
	// With an empty scheme, CRDs are installed without their conversion webhooks.
	crds := envtest.CRDInstallOptions{Paths: scenario.CRDPaths, ErrorIfPathMissing: true, Scheme: runtime.NewScheme(), MaxTime: scenario.Timeout}
	config := scenario.Config
	var err error
	if config == nil {
		env := &envtest.Environment{UseExistingCluster: new(false), BuiltInControllers: true, CRDInstallOptions: crds}
		if config, err = env.Start(); err != nil {
			return nil, fmt.Errorf("starting the local cluster: %w", err)
		}
		// The servers die with the process, even if they don't stop now.
		cleanup(func() { _ = env.Stop() })
	} else if len(crds.Paths) > 0 {
		if _, err := envtest.InstallCRDs(config, crds); err != nil {
			return nil, fmt.Errorf("installing CRDPaths: %w", err)
		}
	}

	s := &server{config: rest.CopyConfig(config), disposable: scenario.Config == nil, kinds: map[schema.GroupResource]kind{}}
	s.config.QPS, s.config.RateLimiter, s.config.WarningHandler = -1, nil, rest.NoWarnings{}
	lock, _ := locksByHost.LoadOrStore(config.Host, new(sync.RWMutex))
	s.lock = lock.(*sync.RWMutex)
	if s.http, err = rest.HTTPClientFor(s.config); err != nil {
		return nil, err
	}
	if s.dynamic, err = dynamic.NewForConfigAndClient(s.config, s.http); err != nil {
		return nil, err
	}
	if s.mapper, err = apiutil.NewDynamicRESTMapper(s.config, s.http); err != nil {
		return nil, err
	}
	if err := s.discover(); err != nil {
		return nil, fmt.Errorf("asking %s for its kinds: %w", config.Host, err)
	}
	s.hasControllers = s.disposable || s.exists("nodes", "", "vane") || s.exists("serviceaccounts", "default", "default")
	return s, nil
}

func (s *server) discover() error {
	client, err := discovery.NewDiscoveryClientForConfigAndClient(s.config, s.http)
	if err != nil {
		return err
	}
	lists, err := client.ServerPreferredResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return err
	}
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			return err
		}
		for _, r := range list.APIResources {
			k := kind{version.WithResource(r.Name), r.Kind, r.Namespaced, slices.Contains(r.Verbs, "list")}
			s.kinds[k.GroupResource()] = k
		}
	}
	return nil
}

func (s *server) exists(resource, namespace, name string) bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	_, err := s.dynamic.Resource(corev1.SchemeGroupVersion.WithResource(resource)).Namespace(namespace).Get(ctx, name, metav1.GetOptions{})
	return err == nil
}

// learn adds a resource that was installed after discovery, once the server serves it.
func (s *server) learn(r schema.GroupVersionResource) {
	if s.kind(r.GroupResource()).Version != "" {
		return
	}
	gvk, err := s.mapper.KindFor(r)
	if err != nil {
		return
	}
	if namespaced, err := apiutil.IsGVKNamespaced(gvk, s.mapper); err == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.kinds[r.GroupResource()] = kind{r, gvk.Kind, namespaced, true}
	}
}

// kind describes a resource. One that the server lacks has no Version.
func (s *server) kind(r schema.GroupResource) kind {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.kinds[r], kind{GroupVersionResource: r.WithVersion(""), name: r.Resource})
}

// resources returns those that the server has.
func (s *server) resources() resourceSet {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := resourceSet{}
	for r := range s.kinds {
		all[r] = true
	}
	return all
}

func (s *server) resource(r schema.GroupResource, namespace string) dynamic.ResourceInterface {
	return s.dynamic.Resource(s.kind(r).GroupVersionResource).Namespace(namespace)
}

// checkIgnored refuses entries of Scenario.Ignore that could never apply.
func (s *server) checkIgnored(entries []string) error {
	known := map[string]bool{outsideKind: true}
	for r := range s.resources() {
		known[s.kind(r).name] = true
	}
	for _, entry := range entries {
		if name, _, _ := strings.Cut(entry, "."); !known[name] && !strings.HasPrefix(entry, expectedDenial) {
			return fmt.Errorf("the cluster has no kind %q to ignore: start each entry of Ignore with one, as in \"Deployment.spec.replicas\"", name)
		}
	}
	return nil
}

type resourceSet map[schema.GroupResource]bool
