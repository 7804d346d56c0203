package testenv

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	admissionclient "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
)

// rememberInitial waits for the objects that a server makes for itself after it is ready.
func (s *server) rememberInitial() error {
	return retry("wait for a new server's own objects", func() (err error) {
		if s.Initial, err = s.Etcd.objects(); err != nil {
			return err
		}
		for _, key := range []string{
			"namespaces/kube-public", "namespaces/kube-node-lease", "services/specs/default/kubernetes",
			"configmaps/kube-system/extension-apiserver-authentication",
		} {
			if s.Initial[registry+key] == nil {
				return errors.New(key + " is missing")
			}
		}
		return nil
	})
}

// reset takes the server back to its initial objects. It writes to etcd, where no finalizer
// or webhook can refuse, and the server sees ordinary events. Only resource versions and
// the server's metrics go on counting.
func (s *server) reset() error {
	if err := s.restoreObjects(); err != nil {
		return fmt.Errorf("reset the test server: %w", err)
	}
	config, connections, err := s.connect()
	if err != nil {
		return err
	}
	defer utilnet.CloseIdleConnectionsFor(connections.Transport)
	// The whole clientset would add a hundred packages to each test binary.
	kinds, kindsErr := discovery.NewDiscoveryClientForConfigAndClient(config, connections)
	core, coreErr := corev1client.NewForConfigAndClient(config, connections)
	admission, admissionErr := admissionclient.NewForConfigAndClient(config, connections)
	if err := errors.Join(kindsErr, coreErr, admissionErr); err != nil {
		return err
	}
	if err := s.awaitDiscovery(kinds); err != nil {
		return err
	}
	return awaitAdmission(admission, core.ConfigMaps("default"))
}

// restoreObjects writes each key by itself, because a watch that resumes would lose
// events that share a resource version.
func (s *server) restoreObjects() error {
	current, err := s.Etcd.objects()
	if err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(current)) {
		if s.Initial[key] == nil {
			if err := s.Etcd.delete(key); err != nil {
				return err
			}
		}
	}
	for key, value := range s.Initial {
		if !bytes.Equal(current[key], value) {
			if err := s.Etcd.put(key, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// awaitDiscovery waits until the server offers no API that it didn't at first.
func (s *server) awaitDiscovery(client *discovery.DiscoveryClient) error {
	return retry("wait for the test server to forget its CRDs", func() error {
		groups, err := client.ServerGroups()
		if err != nil {
			return err
		}
		for _, group := range groups.Groups {
			for _, version := range group.Versions {
				if s.Initial[registry+"apiregistration.k8s.io/apiservices/"+version.Version+"."+group.Name] == nil && group.Name != "apiregistration.k8s.io" {
					return errors.New("it still serves " + version.GroupVersion)
				}
			}
		}
		return nil
	})
}

// awaitAdmission waits until the server calls no webhook whose configuration is gone. The
// server learns of configurations in order, so that is once it calls a newer one. This
// marker names a Service that doesn't exist, and matches only one request of ours.
func awaitAdmission(client *admissionclient.AdmissionregistrationV1Client, configMaps corev1client.ConfigMapInterface) error {
	ctx := context.Background()
	name := strings.ToLower(rand.Text()) + ".testenv.vane.dev"
	marked := metav1.ObjectMeta{Name: name, Labels: map[string]string{name: ""}}
	hook := admissionv1.ValidatingWebhook{
		Name:           name,
		ClientConfig:   admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: "default", Name: "absent"}},
		ObjectSelector: &metav1.LabelSelector{MatchLabels: marked.Labels},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
		}},
		SideEffects: new(admissionv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"},
	}
	awaitCall := func(webhook string) error {
		return retry("wait for the test server to forget its webhooks", func() error {
			_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: marked}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			if err == nil || !strings.Contains(err.Error(), `"`+webhook+`"`) {
				return errors.Join(errors.New("it doesn't call "+webhook), err)
			}
			return nil
		})
	}

	// A mutating webhook that fails hides the validating ones, so it comes second.
	validating := client.ValidatingWebhookConfigurations()
	if _, err := validating.Create(ctx, &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: marked, Webhooks: []admissionv1.ValidatingWebhook{hook},
	}, metav1.CreateOptions{}); err != nil {
		return err
	}
	if err := awaitCall(hook.Name); err != nil {
		return err
	}
	mutating := client.MutatingWebhookConfigurations()
	if _, err := mutating.Create(ctx, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: marked, Webhooks: []admissionv1.MutatingWebhook{{
			Name: "mutating." + name, ClientConfig: hook.ClientConfig, ObjectSelector: hook.ObjectSelector, Rules: hook.Rules,
			SideEffects: hook.SideEffects, AdmissionReviewVersions: hook.AdmissionReviewVersions,
		}},
	}, metav1.CreateOptions{}); err != nil {
		return err
	}
	return errors.Join(awaitCall("mutating."+name),
		validating.Delete(ctx, name, metav1.DeleteOptions{}), mutating.Delete(ctx, name, metav1.DeleteOptions{}))
}

// retry calls try until it succeeds, or patience runs out.
func retry(what string, try func() error) error {
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := try()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s: after %s: %w", what, patience, err)
		}
		time.Sleep(pause)
	}
}
