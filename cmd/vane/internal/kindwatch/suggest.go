package kindwatch

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// maxSuggestions bounds the list of objects that one press of Tab costs.
const maxSuggestions = 1000

// Suggest returns arguments that an unfinished one could become: with the server's kinds
// in the place of its last kind or, after a slash, with that kind's objects. They are in
// no order, may repeat, and need not begin with word.
func Suggest(ctx context.Context, config *rest.Config, namespace, word string) (words []string, err error) {
	s, err := discover(ctx, config, func(string) {})
	if err != nil {
		return nil, err
	}
	split := strings.LastIndex(word, ",") + 1
	finished, last := word[:split], word[split:]
	kind, _, named := strings.Cut(last, "/")
	if !named {
		for resource, watchable := range s.watchable {
			name := resource.Resource
			if strings.Contains(kind, ".") {
				name = resource.GroupResource().String()
			}
			if watchable && !strings.Contains(name, "/") {
				words = append(words, finished+name)
			}
		}
		return words, nil
	}

	mapping, err := s.mapping(ctx, kind)
	if err != nil {
		return nil, err
	}
	if !(target{RESTMapping: *mapping}).namespaced() {
		namespace = ""
	}
	client, err := metadata.NewForConfigAndClient(s.config, s.client)
	if err != nil {
		return nil, err
	}
	list, err := client.Resource(mapping.Resource).Namespace(namespace).List(ctx, metav1.ListOptions{Limit: maxSuggestions})
	if err != nil {
		return nil, err
	}
	for _, object := range list.Items {
		words = append(words, finished+kind+"/"+object.Name)
	}
	return words, nil
}
