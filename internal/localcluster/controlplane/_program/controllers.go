package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/controller-manager/pkg/informerfactory"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller/clusterroleaggregation"
	"k8s.io/kubernetes/pkg/controller/deployment"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"
	"k8s.io/kubernetes/pkg/controller/job"
	"k8s.io/kubernetes/pkg/controller/namespace"
	"k8s.io/kubernetes/pkg/controller/replicaset"
	"k8s.io/kubernetes/pkg/controller/serviceaccount"
	"k8s.io/kubernetes/pkg/controller/statefulset"
	"k8s.io/kubernetes/pkg/controller/volume/pvcprotection"
	"k8s.io/kubernetes/pkg/controller/volume/pvprotection"
)

const (
	workers = 5

	// discoveryPeriod is how soon the garbage collector learns of a new CRD.
	// kube-controller-manager takes 30 s, longer than most tests.
	discoveryPeriod = time.Second
)

// A controller works until its context ends.
type controller interface {
	Run(ctx context.Context, workers int)
}

func newControllersCommand() *cobra.Command {
	var kubeconfig, readyAddress string
	cmd := &cobra.Command{
		Use:   "vane-controllers",
		Short: "Run Kubernetes' workload controllers and a stand-in node",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// No default is tried: the stand-in node must never join a real cluster.
			data, err := os.ReadFile(kubeconfig)
			if err != nil {
				return fmt.Errorf("read --kubeconfig: %w", err)
			}
			config, err := clientcmd.RESTConfigFromKubeConfig(data)
			if err != nil {
				return fmt.Errorf("load %s: %w", kubeconfig, err)
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return runControllers(ctx, config, readyAddress)
		},
	}
	cmd.Flags().StringVar(&kubeconfig, "kubeconfig", "", "the local cluster's kubeconfig")
	cmd.Flags().StringVar(&readyAddress, "ready-address", "127.0.0.1:0", "where to answer HTTP requests once the controllers run")
	return cmd
}

func runControllers(ctx context.Context, config *rest.Config, readyAddress string) error {
	config.QPS = -1
	config.UserAgent = "kube-controller-manager" // the field manager that real clusters show
	config.WarningHandler = rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	metadataClient, err := metadata.NewForConfig(config)
	if err != nil {
		return err
	}

	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	typed := informers.NewSharedInformerFactory(client, 0)
	all := informerfactory.NewInformerFactory(typed, metadatainformer.NewSharedInformerFactory(metadataClient, 0))
	controllers, err := newControllers(ctx, client, metadataClient, typed)
	if err != nil {
		return err
	}
	started := make(chan struct{})
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery()))
	collector, err := garbagecollector.NewGarbageCollector(ctx, client, metadataClient, mapper,
		garbagecollector.DefaultIgnoredResources(), all, started)
	if err != nil {
		return fmt.Errorf("garbage collector: %w", err)
	}

	all.Start(ctx.Done())
	close(started)
	typed.WaitForCacheSync(ctx.Done())
	for _, c := range controllers {
		running.Go(func() { c.Run(ctx, workers) })
	}
	running.Go(func() { collector.Run(ctx, workers, 10*time.Second) })
	running.Go(func() { collector.Sync(ctx, client.Discovery(), discoveryPeriod) })

	return serveReady(ctx, readyAddress)
}

func newControllers(ctx context.Context, client kubernetes.Interface, metadataClient metadata.Interface, factory informers.SharedInformerFactory) ([]controller, error) {
	log := klog.FromContext(ctx)
	core, apps := factory.Core().V1(), factory.Apps().V1()

	accounts, err := serviceaccount.NewServiceAccountsController(log, core.ServiceAccounts(), core.Namespaces(), client,
		serviceaccount.DefaultServiceAccountsControllerOptions())
	if err != nil {
		return nil, fmt.Errorf("service account controller: %w", err)
	}
	deployments, err := deployment.NewDeploymentController(ctx, apps.Deployments(), apps.ReplicaSets(), core.Pods(), client)
	if err != nil {
		return nil, fmt.Errorf("deployment controller: %w", err)
	}
	// The two nil informers serve gang scheduling, whose feature gate is off.
	jobs, err := job.NewController(ctx, client, core.Pods(), factory.Batch().V1().Jobs(), nil, nil)
	if err != nil {
		return nil, fmt.Errorf("job controller: %w", err)
	}
	// Admission puts a finalizer on each claim and volume. Without these two
	// controllers, a namespace that holds a claim could never be deleted.
	claims, err := pvcprotection.NewPVCProtectionController(log, core.PersistentVolumeClaims(), core.Pods(), client)
	if err != nil {
		return nil, fmt.Errorf("claim protection controller: %w", err)
	}
	volumes, err := pvprotection.NewPVProtectionController(log, core.PersistentVolumes(), client)
	if err != nil {
		return nil, fmt.Errorf("volume protection controller: %w", err)
	}

	node, err := newNode(ctx, client, core.Pods())
	if err != nil {
		return nil, fmt.Errorf("stand-in node: %w", err)
	}
	return []controller{
		accounts, deployments, jobs, claims, volumes, node,
		replicaset.NewReplicaSetController(ctx, apps.ReplicaSets(), core.Pods(), client, replicaset.BurstReplicas),
		statefulset.NewStatefulSetController(ctx, core.Pods(), apps.StatefulSets(), core.PersistentVolumeClaims(), apps.ControllerRevisions(), client),
		namespace.NewNamespaceController(ctx, client, metadataClient, client.Discovery().ServerPreferredNamespacedResources,
			core.Namespaces(), 5*time.Minute, corev1.FinalizerKubernetes),
		clusterroleaggregation.NewClusterRoleAggregation(factory.Rbac().V1().ClusterRoles(), client.RbacV1()),
	}, nil
}

// serveReady answers every request with 200 until ctx ends.
func serveReady(ctx context.Context, address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	err = http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}
