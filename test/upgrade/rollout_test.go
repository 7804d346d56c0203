//go:build unix

package upgrade

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/backoff"
	"github.com/vane/vane/internal/testing/testenv"
	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/test/replicas"
	"github.com/vane/vane/test/replicas/operator"
)

const (
	replicaCount = 3
	// thisTree is the program of the new replicas: the test's own binary.
	thisTree = ""
)

func TestRollingUpgradeAndRollback(t *testing.T) {
	t.Parallel()
	old := lastRelease(t, "lastrelease")
	// No Lease runs out during the test, so a hand-over that would wait for one fails it.
	d := replicas.NewDeployment(t, operator.Timing{LeaseDuration: time.Hour, RenewDeadline: 30 * time.Minute, RetryPeriod: 500 * time.Millisecond})
	service := newWebhookService(t, d, 3*replicaCount)
	stopChanging := d.KeepChanging()
	for range replicaCount {
		service.add(old)
	}
	d.AwaitWork("the start of the last release")
	certificates := service.certificates()

	for _, rollout := range []struct{ name, from, to string }{{"upgrade", old, thisTree}, {"rollback", thisTree, old}} {
		for i := range replicaCount {
			step := fmt.Sprintf("step %d of the %s", i+1, rollout.name)
			service.add(rollout.to)
			leader := d.Leader()
			// The last release's leader doesn't reserve the election, and without that
			// this tree's replicas take no slots.
			d.AwaitWork(step, slices.DeleteFunc(slices.Clone(d.Live), func(p *replicas.Process) bool {
				return leader.Program != old || p.Program == old
			})...)

			// The leader goes first, so that the election passes between the releases early.
			outgoing := leader
			if leader.Program != rollout.from {
				outgoing = d.Live[0]
			}
			service.remove(outgoing)
			// No later edit makes up for one that was lost in the hand-over.
			stopChanging()
			d.AwaitConvergence()
			stopChanging = d.KeepChanging()
			if diff := cmp.Diff(certificates, service.certificates()); diff != "" {
				t.Fatalf("%s has changed the CA:\n%s", step, diff)
			}
		}
		d.AwaitWork("the " + rollout.name)
	}
	service.stopCalling()
	d.Finish()
}

// webhookService stands in for the Service in front of the replicas, and keeps the API server
// calling each one that is ready. Every replica has a webhook of its own for that, which the
// labels from selecting choose.
type webhookService struct {
	*replicas.Deployment
	t           *testing.T
	ports       []int // for the replicas to come
	stopCalling func()

	mu    sync.Mutex // held during a call
	ready []*replicas.Process
}

func newWebhookService(t *testing.T, d *replicas.Deployment, ports int) *webhookService {
	s := &webhookService{Deployment: d, t: t}
	configuration := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: d.Namespace}}
	for i := range ports {
		port := testenv.FreePort()
		s.ports = append(s.ports, port)
		configuration.Webhooks = append(configuration.Webhooks, admissionv1.MutatingWebhook{
			Name:                    fmt.Sprintf("replica-%d.example.com", i),
			ClientConfig:            admissionv1.WebhookClientConfig{URL: new(fmt.Sprintf("https://127.0.0.1:%d%s", port, operator.WebhookPath))},
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: d.Namespace}},
			ObjectSelector:          &metav1.LabelSelector{MatchLabels: selecting(port)},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			TimeoutSeconds:          new(int32(30)),
			AdmissionReviewVersions: []string{"v1"},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
			}},
		})
	}
	must(t, d.Client.Create(t.Context(), configuration))
	t.Cleanup(func() { must(t, d.Client.Delete(context.Background(), configuration)) })

	ctx, cancel := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	calling.Go(func() {
		for backoff.Sleep(ctx, 100*time.Millisecond) {
			s.callAll()
		}
	})
	s.stopCalling = func() {
		cancel()
		calling.Wait()
	}
	t.Cleanup(s.stopCalling)
	return s
}

func selecting(port int) map[string]string { return map[string]string{"replica": strconv.Itoa(port)} }

// call has the API server ask one replica's webhook.
func (s *webhookService) call(p *replicas.Process) error {
	cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "admitted", Labels: selecting(p.WebhookPort)}}
	if err := s.Client.Create(context.Background(), cm, client.DryRunAll); err != nil {
		return err
	}
	if got := cm.Annotations[operator.PortAnnotation]; got != strconv.Itoa(p.WebhookPort) {
		return fmt.Errorf("the answer has the port %q, want %d", got, p.WebhookPort)
	}
	return nil
}

func (s *webhookService) callAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.ready {
		if err := s.call(p); err != nil {
			s.t.Errorf("an admission call has failed: %v", err)
		}
	}
}

// add starts a replica, and calls it from the moment that it listens.
func (s *webhookService) add(program string) {
	p := s.Start(replicas.Pod{Program: program, WebhookPort: s.ports[0]})
	s.ports = s.ports[1:]
	if len(s.Live) == 1 {
		s.Await("the API server to learn of the webhooks and their CA", func() bool { return s.call(p) == nil })
	}
	s.Await("the webhook to listen", func() bool {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", p.WebhookPort))
		return err == nil && conn.Close() == nil
	})
	s.mu.Lock()
	s.ready = append(s.ready, p)
	s.mu.Unlock()
	s.callAll()
}

// remove takes a replica out of service, and then stops it.
func (s *webhookService) remove(p *replicas.Process) {
	s.mu.Lock()
	s.ready = slices.DeleteFunc(s.ready, func(other *replicas.Process) bool { return other == p })
	s.mu.Unlock()
	s.HandOver(p)
}

// certificates returns the Secret's CA, and what each webhook trusts.
func (s *webhookService) certificates() map[string]string {
	var secret corev1.Secret
	must(s.t, s.Client.Get(s.t.Context(), client.ObjectKey{Namespace: s.Namespace, Name: operator.CertificatesSecret}, &secret))
	var configuration admissionv1.MutatingWebhookConfiguration
	must(s.t, s.Client.Get(s.t.Context(), client.ObjectKey{Name: s.Namespace}, &configuration))
	found := map[string]string{"ca.crt": string(secret.Data["ca.crt"]), "ca.key": string(secret.Data["ca.key"])}
	for _, w := range configuration.Webhooks {
		found[w.Name] = string(w.ClientConfig.CABundle)
	}
	for name, content := range found {
		if content == "" {
			s.t.Fatalf("%s is empty", name)
		}
	}
	return found
}
