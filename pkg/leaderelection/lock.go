// Package leaderelection makes the Lease lock on which a manager's replicas
// elect their leader. It is the lock of client-go, so replicas that use Vane,
// controller-runtime and client-go can stand in one election.
package leaderelection

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/vane/vane/pkg/recorder"
)

const podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

// Options describe a lock.
type Options struct {
	// LeaderElection says whether a lock is wanted at all.
	LeaderElection bool

	// LeaderElectionResourceLock is the kind of lock. Kubernetes has only
	// "leases" left, which is the default.
	LeaderElectionResourceLock string

	// LeaderElectionNamespace holds the Lease. In a Pod it defaults to the
	// Pod's namespace; elsewhere it is required.
	LeaderElectionNamespace string

	// LeaderElectionID names the Lease, and is required.
	LeaderElectionID string

	// RenewDeadline, if set, limits each request to half of it, so that one
	// stalled request does not use up the time in which to renew.
	RenewDeadline time.Duration

	// LeaderLabels are put on the Lease by whoever holds this lock.
	LeaderLabels map[string]string
}

// NewResourceLock returns a lock with an identity of its own, or nil if
// options.LeaderElection is false. Changes of leader are recorded as Events
// through recorderProvider, unless that is nil.
func NewResourceLock(config *rest.Config, recorderProvider recorder.Provider, options Options) (resourcelock.Interface, error) {
	if !options.LeaderElection {
		return nil, nil
	}
	if config == nil {
		return nil, errors.New("the *rest.Config is nil")
	}
	if err := options.complete(podNamespaceFile); err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, fmt.Errorf("naming this replica: %w", err)
	}

	config = rest.AddUserAgent(rest.CopyConfig(config), "leader-election")
	// Renewals must not queue behind the operator's other requests.
	config.RateLimiter, config.QPS = nil, -1
	if options.RenewDeadline > 0 {
		config.Timeout = options.RenewDeadline / 2
	}
	leases, err := newLeaseClient(config)
	if err != nil {
		return nil, fmt.Errorf("creating the Lease client: %w", err)
	}

	lock := &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: options.LeaderElectionNamespace, Name: options.LeaderElectionID},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
		Labels:     maps.Clone(options.LeaderLabels),
	}
	if recorderProvider != nil {
		//nolint:staticcheck // Existing leader election Roles grant core/v1 Events only.
		lock.LockConfig.EventRecorder = recorderProvider.GetEventRecorderFor(lock.Identity())
	}
	return lock, nil
}

// complete fills in the namespace, and refuses what the server would refuse
// on every attempt.
func (o *Options) complete(namespaceFile string) error {
	if kind := o.LeaderElectionResourceLock; kind != "" && kind != resourcelock.LeasesResourceLock {
		return fmt.Errorf("LeaderElectionResourceLock %q is not supported: use %q", kind, resourcelock.LeasesResourceLock)
	}
	if o.LeaderElectionID == "" {
		return errors.New("LeaderElectionID must be configured: it names the Lease")
	}
	if problems := validation.IsDNS1123Subdomain(o.LeaderElectionID); len(problems) > 0 {
		return fmt.Errorf("LeaderElectionID %q cannot name a Lease: %s", o.LeaderElectionID, strings.Join(problems, "; "))
	}
	if o.LeaderElectionNamespace == "" {
		content, err := os.ReadFile(namespaceFile)
		if errors.Is(err, fs.ErrNotExist) {
			return errors.New("unable to find leader election namespace: not running in-cluster, please specify LeaderElectionNamespace")
		}
		if err != nil {
			return fmt.Errorf("finding the Pod's namespace, the default LeaderElectionNamespace: %w", err)
		}
		o.LeaderElectionNamespace = strings.TrimSpace(string(content))
	}
	if problems := validation.IsDNS1123Label(o.LeaderElectionNamespace); len(problems) > 0 {
		return fmt.Errorf("LeaderElectionNamespace %q cannot name a namespace: %s", o.LeaderElectionNamespace, strings.Join(problems, "; "))
	}
	return metavalidation.ValidateLabels(o.LeaderLabels, field.NewPath("LeaderElectionLabels")).ToAggregate()
}
