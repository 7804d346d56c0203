package envtest_test

import (
	"context"
	"fmt"
	"log"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/vane/vane/pkg/envtest"
)

func ExampleEnvironment() {
	env := &envtest.Environment{UseExistingCluster: new(false)}
	config, err := env.Start()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { fmt.Println("stopped:", env.Stop()) }()

	intern, err := env.AddUser(envtest.User{Name: "intern"}, config)
	if err != nil {
		log.Fatal(err)
	}
	_, err = kubernetes.NewForConfigOrDie(intern.Config()).CoreV1().Secrets("default").List(context.Background(), metav1.ListOptions{})
	fmt.Println("forbidden:", apierrors.IsForbidden(err))
	// Output:
	// forbidden: true
	// stopped: <nil>
}
