package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/vane/vane/pkg/client"
	"github.com/vane/vane/pkg/fleet"
)

// story changes a fleet step by step, and prints what follows from each change.
type story struct {
	fleet      *fleet.Fleet
	home, edge *server
}

func (s story) tell(ctx context.Context) error {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: "edge-kubeconfig", Labels: map[string]string{"cluster.x-k8s.io/cluster-name": "edge"},
		},
		Data: map[string][]byte{"value": s.edge.KubeConfig},
	}
	edgeServer := s.edge.ControlPlane.APIServer

	for _, step := range []struct {
		heading string
		do      func() error
		observe []observation
	}{
		{
			"The program adds the first cluster.",
			func() error { return s.fleet.Add(s.home.name, s.home.Config) },
			[]observation{s.is(s.home, "ready"), greets(s.home, "ada")},
		}, {
			"A kubeconfig Secret, as Cluster API writes it, adds the second. The same reconciler serves it.",
			func() error { return s.home.client.Create(ctx, secret) },
			[]observation{s.is(s.edge, "ready"), greets(s.edge, "grace")},
		}, {
			"The second cluster goes down. The first goes on.",
			edgeServer.Stop,
			[]observation{s.is(s.edge, "failing"), greets(s.home, "edsger")},
		}, {
			"It comes back, and the fleet finds that out by itself.",
			edgeServer.Start,
			[]observation{s.is(s.edge, "ready"), greets(s.edge, "barbara")},
		}, {
			"Its Secret is deleted. The cluster leaves the fleet, and keeps its objects.",
			func() error { return s.home.client.Delete(ctx, secret) },
			[]observation{s.is(s.edge, "not in the fleet"), hasGreeting(s.edge, "grace"), s.is(s.home, "ready")},
		},
	} {
		fmt.Printf("\n%s\n", step.heading)
		if err := step.do(); err != nil {
			return err
		}
		for _, o := range step.observe {
			if err := o.await(ctx); err != nil {
				return err
			}
		}
	}
	fmt.Println("\nThat was the fleet. The operator's source is in examples/fleet/operator.go.")
	return nil
}

// observation says what it sees, and whether that is what the story waits for.
type observation func(context.Context) (seen string, expected bool)

func (o observation) await(ctx context.Context) error {
	var seen string
	err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 3*time.Minute, true, func(ctx context.Context) (expected bool, _ error) {
		seen, expected = o(ctx)
		return expected, nil
	})
	if err != nil {
		return fmt.Errorf("%w; the last that was seen: %s", err, seen)
	}
	fmt.Println("   ", seen)
	return nil
}

// is observes a cluster's state in the fleet's Status.
func (s story) is(cluster *server, want string) observation {
	return func(context.Context) (string, bool) {
		all := s.fleet.Status()
		switch i := slices.IndexFunc(all, func(status fleet.Status) bool { return status.Name == cluster.name }); {
		case i < 0:
			return cluster.name + " is not in the fleet", want == "not in the fleet"
		case all[i].Err != nil:
			return cluster.name + " is failing: " + all[i].Err.Error(), want == "failing"
		default:
			return cluster.name + " is ready", want == "ready"
		}
	}
}

// greets makes a ConfigMap, and observes the reconciler's work on it.
func greets(cluster *server, name string) observation {
	return func(ctx context.Context) (string, bool) {
		note := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Labels: greetMe}}
		if err := cluster.client.Create(ctx, note); client.IgnoreAlreadyExists(err) != nil {
			return err.Error(), false
		}
		return hasGreeting(cluster, name)(ctx)
	}
}

func hasGreeting(cluster *server, name string) observation {
	return func(ctx context.Context) (string, bool) {
		var note corev1.ConfigMap
		if err := cluster.client.Get(ctx, client.ObjectKey{Namespace: "default", Name: name}, &note); err != nil {
			return err.Error(), false
		}
		return fmt.Sprintf("ConfigMap %s in %s says %q", name, cluster.name, note.Data["greeting"]), note.Data["greeting"] != ""
	}
}
