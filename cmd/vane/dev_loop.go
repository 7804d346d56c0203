package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vane/vane/cmd/vane/internal/apply"
	"github.com/vane/vane/cmd/vane/internal/devcluster"
	"github.com/vane/vane/cmd/vane/internal/filewatch"
	"github.com/vane/vane/internal/localcluster/controlplane"
	"github.com/vane/vane/internal/localcluster/setup"
)

// A devLoop is what vane dev does once its cluster runs.
type devLoop struct {
	devOptions
	console
	cluster *devcluster.Cluster
	sources []*apply.Source

	applier    *apply.Applier
	kubeconfig string // the command's
	child      *child // nil while the command doesn't run

	// With --watch:
	files       *filewatch.Watcher
	started     inputs // those of the last attempt to start the command
	inspector   string // the address that it was given
	noInspector bool   // it could not use one
}

// probePeriod is how often the operator's webhooks are looked for, while objects wait for them.
const probePeriod = 200 * time.Millisecond

func (l *devLoop) run(ctx context.Context) error {
	var changed <-chan struct{}
	if l.watch {
		if err := l.watchFiles(ctx); err != nil {
			return err
		}
		defer l.files.Close()
		changed = l.files.Changed()
		l.report(ctx, l.reload()) // the cluster's start may have taken minutes
	}
	if err := l.setUp(ctx); err != nil {
		return err
	}
	defer func() { l.child.stop(l.console) }()
	switch {
	case len(l.command) == 0:
		l.announceOperator()
		l.say("press Ctrl-C to stop")
	case l.watch:
		l.restart(ctx, l.scan(ctx))
	default:
		return l.runOnce(ctx)
	}

	probe := time.Tick(probePeriod)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-l.child.ended():
			l.commandEnded(ctx)
		case err := <-l.cluster.Failed():
			return err
		case <-changed:
			l.refresh(ctx)
		case <-probe:
			l.report(ctx, l.releaseHeld(ctx))
		}
	}
}

// runOnce runs the command to its end, and leaves it to the command what a signal means.
func (l *devLoop) runOnce(ctx context.Context) error {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, stopSignals...)
	defer signal.Stop(signals)
	next, err := newChild(ctx, l.command, l.cluster.Scratch, l.console)
	if err != nil {
		return err
	}
	next.cmd.Stdin = l.in
	if err := next.start(ctx, l.environment()); err != nil {
		return err
	}
	l.child = next

	probe := time.Tick(probePeriod)
	for {
		select {
		case sig := <-signals:
			l.child.forward(sig)
		case err := <-l.cluster.Failed():
			return err
		case <-probe:
			if err := l.releaseHeld(ctx); err != nil && ctx.Err() == nil {
				return err
			}
		case <-l.child.ended():
			if held := l.applier.Held(); len(held) > 0 {
				l.report(ctx, errors.New("the command served no webhooks, so these were never applied: "+strings.Join(held, ", ")))
			}
			return statusOf(l.child.wait())
		}
	}
}

// report prints an error that the loop outlives, unless it comes of being stopped.
func (l *devLoop) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		l.say("%v", err)
	}
}

func (l *devLoop) setUp(ctx context.Context) (err error) {
	l.kubeconfig = l.cluster.Kubeconfig
	if as := l.account; as != (apply.Account{}) {
		if l.kubeconfig, _, err = l.cluster.AddUser("operator.kubeconfig", as.Namespace, as.User(), as.Groups()...); err != nil {
			return err
		}
	}
	l.applier, err = apply.New(ctx, apply.Options{
		Admin: l.cluster.Admin, Store: l.cluster.Dir, Account: l.account, Say: l.say,
		Webhooks: apply.Webhooks{URL: "https://" + l.webhookAddress() + "/", CA: l.cluster.Webhooks.CA},
	})
	if err != nil {
		return err
	}
	if _, err = l.applier.Apply(ctx, l.sources); err == nil {
		err = l.applier.CheckAccount(ctx)
	} else if l.watch {
		l.report(ctx, err)
		err = context.Cause(ctx)
	}
	if err != nil {
		return err
	}
	l.say("the cluster is ready at %s. To point kubectl at it:\n\n    %s\n", l.cluster.Admin.Host, setup.Export("KUBECONFIG", l.cluster.Kubeconfig))
	l.announceHeld()
	return nil
}

func (l *devLoop) webhookAddress() string {
	return net.JoinHostPort(controlplane.Loopback, strconv.Itoa(l.cluster.Webhooks.Port))
}

// environment returns the variables that point an operator at the cluster.
func (l *devLoop) environment() []string {
	variables := []string{"KUBECONFIG=" + l.kubeconfig}
	// Otherwise a program that sets up webhooks by itself keeps its own address.
	if l.applier.HasWebhooks() {
		variables = append(variables, fmt.Sprintf("VANE_DEV_WEBHOOKS=%d,%s", l.cluster.Webhooks.Port, l.cluster.Webhooks.CertDir))
	}
	return variables
}

// announceOperator is for an operator that the user starts, as from an IDE.
func (l *devLoop) announceOperator() {
	variables := l.environment()
	if slices.Equal(variables, []string{"KUBECONFIG=" + l.cluster.Kubeconfig}) {
		return
	}
	for i, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		variables[i] = setup.Export(name, value)
	}
	l.say("run the operator with:\n\n    %s\n", strings.Join(variables, "\n    "))
}

func (l *devLoop) announceHeld() {
	if held := l.applier.Held(); len(held) > 0 {
		l.say("waiting for the webhooks at %s, to apply %s", l.webhookAddress(), strings.Join(held, ", "))
	}
}

// releaseHeld applies the objects that wait for the operator's webhooks, if it serves them by now.
func (l *devLoop) releaseHeld(ctx context.Context) error {
	if len(l.applier.Held()) == 0 || !l.webhooksAnswer(ctx) {
		return nil
	}
	return l.applier.Release(ctx)
}

// webhooksAnswer makes a whole handshake, since the server would log half of one.
// It sends nothing, and leaves it to the API server to judge the certificate.
func (l *devLoop) webhooksAnswer(ctx context.Context) bool {
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: 5 * time.Second}, Config: &tls.Config{InsecureSkipVerify: true}}
	connection, err := dialer.DialContext(ctx, "tcp", l.webhookAddress())
	if err == nil {
		_ = connection.Close()
	}
	return err == nil
}
