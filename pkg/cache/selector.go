package cache

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/vane/vane/internal/cache/namespaces"
	"github.com/vane/vane/internal/encoding/decode"
	"github.com/vane/vane/internal/encoding/raw"
)

// selectionKey is the informer behind NamespaceSelector. It is not the one that reads of
// Namespaces use, whose selectors and transforms are the user's.
var selectionKey = informerKey{kind: corev1.SchemeGroupVersion.WithKind("Namespace"), form: raw.AsMetadata, private: true}

// selectNamespaces adds the watch that a NamespaceSelector needs, if there is one.
func (c *informerCache) selectNamespaces(opts Options) error {
	if opts.NamespaceSelector == nil {
		return nil
	}
	if len(opts.DefaultNamespaces) > 0 {
		return errors.New("NamespaceSelector and DefaultNamespaces both choose the namespaces: " +
			"set only one, and use ByObject.Namespaces for the kinds that need others")
	}
	own := &settings{defaults: Config{
		LabelSelector: opts.NamespaceSelector, EnableWatchBookmarks: opts.DefaultEnableWatchBookmarks,
		Transform: TransformStripManagedFields(),
	}}
	options, _, err := c.informerOptions(own, decode.For(selectionKey.kind, &metav1.PartialObjectMetadata{}), &meta.RESTMapping{
		GroupVersionKind: selectionKey.kind, Resource: corev1.SchemeGroupVersion.WithResource("namespaces"), Scope: meta.RESTScopeRoot,
	}, "")
	if err != nil {
		return fmt.Errorf("NamespaceSelector: %w", err)
	}
	source, err := c.addInformer(selectionKey, options)
	if err != nil {
		return err
	}
	var member string
	if c.identity.InFleet {
		member = c.identity.Name
	}
	c.selected, err = namespaces.Select(source.NewView(options.Type), opts.NamespaceSelector, member)
	return err
}
