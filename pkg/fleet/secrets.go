package fleet

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/validation"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/pkg/cache"
)

// Cluster API puts its label on all Secrets of a cluster. Its contract gives the kubeconfig's the suffix and the key.
const (
	clusterAPILabel  = "cluster.x-k8s.io/cluster-name"
	clusterAPISuffix = "-kubeconfig"
	clusterAPIKey    = "value"
)

// allSecrets is the name of the Status which says that the Secrets can't be read.
const allSecrets = "*/*"

var (
	errNotListed  = errors.New("the Secrets have yet to be listed")
	errSecretName = errors.New("with Options.Secrets, a name of the form namespace/name belongs to a Secret, which alone adds and removes that cluster")
)

// Secrets selects the Secrets of the manager's cluster whose kubeconfigs fill a fleet. The zero
// value selects those of Cluster API. The manager's account needs to list and watch Secrets.
//
// A Secret's cluster is named namespace/name, and follows the Secret: it gets new credentials with
// it, and leaves when that is deleted or loses its label. [Fleet.Add] and [Fleet.Remove] refuse
// all names of that form.
//
// A kubeconfig must have an https server, and may not run a program or name a local file. One
// that is refused is logged and shown in [Fleet.Status]. Its cluster goes on with the last one
// that was accepted, if there is one.
//
// The fleet uses the current context, or the only one, which needs a token, a client certificate or
// a username. New credentials are not tried first, so wrong ones make the cluster fail. While the
// Secrets can't be watched, their clusters stay.
type Secrets struct {
	// Selector chooses the Secrets by their labels. The default requires cluster.x-k8s.io/cluster-name.
	//
	// If it requires that label, a Secret counts only if its name is the label's value and
	// "-kubeconfig", and its cluster's name lacks that suffix.
	Selector labels.Selector

	// Namespaces are where to look. The default is all of them.
	Namespaces []string

	// Key is that of the kubeconfig in a Secret's data. The default is "value".
	Key string
}

// secretWatch keeps a fleet's clusters equal to the Secrets. Its one handler is called for one event at a time.
type secretWatch struct {
	fleet      *Fleet
	key        string
	clusterAPI bool
	cache      cache.Cache
	listed     toolscache.DoneChecker // whether the handler has had the first list

	mu      sync.Mutex
	refused map[string]error // by cluster, why its Secret's current kubeconfig is not in use
}

// newSecretWatch starts nothing, and makes no request.
func newSecretWatch(f *Fleet, options Secrets) (_ *secretWatch, err error) {
	w := &secretWatch{fleet: f, key: cmp.Or(options.Key, clusterAPIKey), refused: map[string]error{}}
	if faults := validation.IsConfigMapKey(w.key); len(faults) > 0 {
		return nil, fmt.Errorf("no Secret can have the Key %q: %s", w.key, faults[0])
	}
	if options.Selector == nil {
		if options.Selector, err = labels.Parse(clusterAPILabel); err != nil {
			return nil, err
		}
	}
	if options.Selector.Empty() {
		return nil, errors.New("the Selector is empty, and would take every Secret for a kubeconfig; leave it nil for Cluster API's")
	}
	requirements, _ := options.Selector.Requirements()
	w.clusterAPI = slices.ContainsFunc(requirements, requiresClusterAPILabel)
	namespaces := map[string]cache.Config{}
	for _, namespace := range options.Namespaces {
		if faults := validation.IsDNS1123Label(namespace); len(faults) > 0 {
			return nil, fmt.Errorf("%q in Namespaces is no namespace: %s", namespace, faults[0])
		}
		namespaces[namespace] = cache.Config{}
	}

	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Secret"), meta.RESTScopeNamespace)
	w.cache, err = cache.New(f.mgr.GetConfig(), cache.Options{
		HTTPClient: f.mgr.GetHTTPClient(), Mapper: mapper, SyncPeriod: new(time.Duration),
		DefaultNamespaces: namespaces, DefaultLabelSelector: options.Selector, DefaultTransform: w.trim,
	})
	if err != nil {
		return nil, err
	}
	secrets, err := w.cache.GetInformer(context.Background(), &corev1.Secret{})
	if err != nil {
		return nil, err
	}
	handler, err := secrets.AddEventHandler(w)
	if err != nil {
		return nil, err
	}
	w.listed = handler.HasSyncedChecker()
	return w, nil
}

func requiresClusterAPILabel(r labels.Requirement) bool {
	return r.Key() == clusterAPILabel &&
		slices.Contains([]selection.Operator{selection.Exists, selection.Equals, selection.DoubleEquals, selection.In}, r.Operator())
}

// owns reports whether name is kept for a Secret, whether or not that exists. So it doesn't matter
// who comes first, which would differ between replicas. w may be nil.
func (w *secretWatch) owns(name string) bool {
	namespace, rest, _ := strings.Cut(name, "/")
	return w != nil && len(validation.IsDNS1123Label(namespace)) == 0 && len(validation.IsDNS1123Subdomain(rest)) == 0
}

// clusterOf returns the name of a Secret's cluster, which no other Secret can have, and whether it has one.
func (w *secretWatch) clusterOf(secret *corev1.Secret) (name string, ok bool) {
	if !w.clusterAPI {
		return secret.Namespace + "/" + secret.Name, true
	}
	name = secret.Labels[clusterAPILabel]
	return secret.Namespace + "/" + name, secret.Name == name+clusterAPISuffix
}

// trim keeps out of the cache all that we don't read, such as the key of a cluster's certificate
// authority, and the copy of a Secret's data in kubectl's annotation.
func (w *secretWatch) trim(obj any) (any, error) {
	secret := obj.(*corev1.Secret)
	trimmed := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: secret.Namespace, Name: secret.Name, UID: secret.UID, ResourceVersion: secret.ResourceVersion, Labels: secret.Labels,
	}}
	if _, ok := w.clusterOf(secret); ok && len(secret.Data[w.key]) > 0 {
		trimmed.Data = map[string][]byte{w.key: secret.Data[w.key]}
	}
	return trimmed, nil
}

// start watches until ctx ends. It returns once the Secrets' clusters are in the fleet, so that
// the first reconciles find them, or after the list has failed or taken the fleet's Timeout.
func (w *secretWatch) start(ctx context.Context) {
	// The cache doesn't join the manager's: no client reads from it, so no write or hand-over need reach it.
	apart := logr.NewContext(hooks.WithCluster(ctx, nil), w.fleet.log)
	w.fleet.running.Go(func() { _ = w.cache.Start(apart) }) // only a second Start fails

	waiting, cancel := context.WithTimeout(ctx, w.fleet.options.Timeout)
	defer cancel()
	select {
	case <-w.internals().Started():
	case <-waiting.Done():
	}
	if failing := w.internals().WaitUntilSyncedOrFailed(waiting); failing {
		return // The cache has logged why.
	}
	select {
	case <-w.listed.Done():
	case <-ctx.Done():
	case <-waiting.Done():
		w.fleet.log.Info("The Secrets have yet to be listed; their clusters will join later", "waited", w.fleet.options.Timeout)
	}
}

func (w *secretWatch) internals() hooks.Cache { return w.cache.(hooks.Cache) }

func (w *secretWatch) OnAdd(obj any, _ bool) { w.apply(obj.(*corev1.Secret)) }

func (w *secretWatch) OnUpdate(oldObj, newObj any) {
	old, secret := oldObj.(*corev1.Secret), newObj.(*corev1.Secret)
	_, counted := w.clusterOf(old)
	switch _, counts := w.clusterOf(secret); {
	case !counts:
		w.OnDelete(old)
	case !counted || !bytes.Equal(old.Data[w.key], secret.Data[w.key]):
		w.apply(secret)
	}
}

func (w *secretWatch) OnDelete(obj any) {
	if missed, ok := obj.(toolscache.DeletedFinalStateUnknown); ok {
		obj = missed.Obj
	}
	if name, ok := w.clusterOf(obj.(*corev1.Secret)); ok {
		w.fleet.remove(name)
		w.note(name, nil)
	}
}

// apply adds a Secret's cluster, if it has one, or gives it new credentials.
func (w *secretWatch) apply(secret *corev1.Secret) {
	name, ok := w.clusterOf(secret)
	if !ok {
		return
	}
	err := w.add(name, secret.Data[w.key])
	if err != nil {
		err = fmt.Errorf("the kubeconfig in the Secret %s/%s is refused: %w", secret.Namespace, secret.Name, err)
		if _, unknown := w.fleet.member(name); unknown == nil {
			err = fmt.Errorf("the cluster goes on with its last kubeconfig, since %w", err)
		}
		if w.fleet.ctx.Err() == nil {
			w.fleet.log.Error(err, "A Secret can't be used", "cluster", name)
		}
	}
	w.note(name, err)
}

func (w *secretWatch) add(name string, kubeconfig []byte) error {
	if len(kubeconfig) == 0 {
		return fmt.Errorf("there is none under the key %q", w.key)
	}
	config, err := readKubeconfig(kubeconfig)
	if err != nil {
		return err
	}
	return w.fleet.add(name, config)
}

func (w *secretWatch) note(name string, refusal error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if refusal == nil {
		delete(w.refused, name)
	} else {
		w.refused[name] = refusal
	}
}

// addFailures adds to the clusters' errors, by name, what is wrong with the Secrets. w may be nil.
func (w *secretWatch) addFailures(to map[string]error) {
	if w == nil {
		return
	}
	if !toolscache.IsDone(w.listed) {
		to[allSecrets] = errNotListed
	}
	for _, inf := range w.internals().Informers() {
		if err := inf.Report().Err; err != nil {
			to[allSecrets] = err
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for name, refusal := range w.refused {
		to[name] = errors.Join(refusal, to[name])
	}
}
