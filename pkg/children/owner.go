package children

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vane/vane/internal/encoding/jsontree"
	"github.com/vane/vane/internal/hooks"
	"github.com/vane/vane/internal/nilable"
	"github.com/vane/vane/pkg/client"
)

// These are stored on each child. Some also have hooks.ElsewhereLabel.
const (
	// controllerLabel limits the watch to one controller's children, and ownerLabel finds
	// one owner's among them. Neither proves whose an object is, since labels get copied.
	controllerLabel = "vane.dev/controller"
	ownerLabel      = "vane.dev/owner"
	// recordAnnotation holds a [record], or else the word adopt, with which a person offers the object.
	recordAnnotation = hooks.ChildAnnotation
	adopt            = "adopt"

	recordVersion = 1
)

// record says who has written a child.
type record struct {
	Version int `json:"version"`
	// Child is the object's own address. It doesn't fit a copy, such as other controllers make
	// of Secrets, with all their labels and annotations.
	Child string `json:"child"`
	Owner string `json:"owner"`
	writer
	// Digest stands for what was applied last. It is empty after CreateOnce.
	Digest string `json:"digest,omitempty"`
}

// writer is who keeps a child. Only that one prunes it.
type writer struct {
	Controller string `json:"controller"`
	Manager    string `json:"manager"`
	// Program is empty if the client has a FieldOwner, by which a program names itself.
	Program string `json:"program,omitempty"`
}

func newWriter(controller, fieldOwner string) writer {
	if fieldOwner != "" {
		return writer{Controller: controller, Manager: fieldOwner}
	}
	return writer{Controller: controller, Manager: controller, Program: program}
}

// recordOf returns the zero record unless obj, which is at a, has one of its own.
func recordOf(obj client.Object, a address) (r record) {
	err := json.Unmarshal([]byte(obj.GetAnnotations()[recordAnnotation]), &r)
	if err != nil || r.Version != recordVersion || r.Child != a.String() {
		return record{}
	}
	return r
}

// String returns r's JSON. It is needed for each child in each run, and encoding/json takes several times as long.
func (r record) String() string {
	text := strconv.AppendInt(append(make([]byte, 0, 512), `{"version":`...), int64(r.Version), 10)
	add := func(name, value string) {
		text = jsontree.AppendString(append(append(append(text, `,"`...), name...), `":`...), value)
	}
	add("child", r.Child)
	add("owner", r.Owner)
	add("controller", r.Controller)
	add("manager", r.Manager)
	if r.Program != "" {
		add("program", r.Program)
	}
	if r.Digest != "" {
		add("digest", r.Digest)
	}
	return string(append(text, '}'))
}

// labelValue returns text, or a hash if no label can have it as its value.
func labelValue(text string) string {
	// The usual UID or name needs no regular expression.
	usual := len(text) <= validation.LabelValueMaxLength && strings.Trim(text, "-") == text && strings.Trim(text, "-0123456789abcdefghijklmnopqrstuvwxyz") == ""
	if usual || len(validation.IsValidLabelValue(text)) == 0 {
		return text
	}
	return hash([]byte(text))
}

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// owner is the object whose children a set has.
type owner struct {
	client.Object
	address
	// id is its UID or, for an object of the fake client that has none, its address.
	id    string
	label string // the value of its ownerLabel
}

func newOwner(c client.Client, obj client.Object) (owner, error) {
	if nilable.IsNil(obj) || obj.GetName() == "" {
		return owner{}, errors.New("the owner is nil or has no name: read it from the cluster first")
	}
	gvk, err := c.GroupVersionKindFor(obj)
	if err != nil {
		return owner{}, fmt.Errorf("the owner's kind: %w", err)
	}
	a := address{gvk.GroupKind(), client.ObjectKeyFromObject(obj)}
	id := cmp.Or(string(obj.GetUID()), a.String())
	return owner{obj, a, id, labelValue(id)}, nil
}

// home returns the namespace that is on the same replica as o, with ShardByNamespace.
func (o owner) home() string { return cmp.Or(o.key.Namespace, o.key.Name) }

// canBeReferredTo reports whether Kubernetes lets an object in that namespace refer to o.
func (o owner) canBeReferredTo(namespace string) bool {
	return o.key.Namespace == "" || o.key.Namespace == namespace
}

func (o owner) is(ref metav1.OwnerReference) bool { return ref.UID == o.GetUID() && o.isNamedBy(ref) }

func (o owner) isNamedBy(ref metav1.OwnerReference) bool {
	return ref.Name == o.key.Name && schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() == o.kind
}

// awaits reports whether o is being deleted, and waits for that finalizer.
func (o owner) awaits(finalizer string) bool {
	return o.GetDeletionTimestamp() != nil && slices.Contains(o.GetFinalizers(), finalizer)
}

// collecting reports whether the garbage collector is at work on o's children. A write would undo that.
func (o owner) collecting() bool {
	return o.awaits(metav1.FinalizerDeleteDependents) || o.awaits(metav1.FinalizerOrphanDependents)
}

// owns reports whether obj, which has the record r, belongs to o.
//
// Where an object can have a reference, only that counts. So one that has lost it, as in
// `kubectl delete --cascade=orphan`, is free, although it keeps its record.
func (o owner) owns(obj client.Object, r record) bool {
	if controller := metav1.GetControllerOfNoCopy(obj); controller != nil {
		return o.is(*controller)
	}
	if !o.canBeReferredTo(obj.GetNamespace()) {
		return r.Owner == o.id
	}
	refs := obj.GetOwnerReferences()
	return len(refs) == 1 && o.is(refs[0])
}

// checkOurs returns an [ErrNotOwned] unless c may write to live, which has the record r.
func (c *child) checkOurs(live client.Object, r record) error {
	o := c.set.owner
	ref := metav1.GetControllerOfNoCopy(live)
	if ref != nil && (!o.isNamedBy(*ref) || !o.canBeReferredTo(c.key.Namespace)) {
		return fmt.Errorf("%w: its controller is %s %s with the UID %s. Delete it, or use another name", ErrNotOwned, ref.Kind, ref.Name, ref.UID)
	}
	var whose string
	remedy := "Delete it, use another name, or hand it over"
	switch ours := o.owns(live, r); {
	case live.GetAnnotations()[recordAnnotation] == adopt:
		return nil
	case ref != nil && !ours:
		// As after a restore from a backup, when the object may hold what can't be made again.
		whose = fmt.Sprintf("its controller was another %s of that name, with the UID %s, so the garbage collector will delete it", ref.Kind, ref.UID)
		remedy = "To keep it, hand it over"
	case live.GetAnnotations()[recordAnnotation] == "" && !o.canBeReferredTo(c.key.Namespace) && c.hasLabelled(live):
		return nil // Someone has removed the record, which is all that such a child has for a reference.
	case !ours && r.Owner != "" && r.Owner != o.id:
		whose = "it was made for the owner " + r.Owner
	case !ours:
		whose = "nothing controls it"
	case r.Owner != o.id:
		return nil // The owner has made it in another way.
	case r.Controller == c.record.Controller && (r.Manager == c.record.Manager || r.Manager == r.Controller):
		return nil // The client may have got a FieldOwner since, or the module another path.
	default:
		whose = fmt.Sprintf("the controller %q keeps it, as the field manager %q", r.Controller, r.Manager)
	}
	command := fmt.Sprintf("kubectl annotate --overwrite %s %s %s=%s", strings.ToLower(c.kind.String()), c.key.Name, recordAnnotation, adopt)
	if c.key.Namespace != "" {
		command += " -n " + c.key.Namespace
	}
	return fmt.Errorf("%w: %s. %s with: %s", ErrNotOwned, whose, remedy, command)
}
