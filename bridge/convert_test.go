package bridge

import (
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	vanecache "github.com/vane/vane/pkg/cache"
)

// example returns a value of type t that is not zero.
func example(t reflect.Type) reflect.Value {
	switch t.Kind() {
	case reflect.Pointer:
		return reflect.New(t.Elem())
	case reflect.Bool:
		return reflect.ValueOf(true)
	case reflect.Func:
		return reflect.MakeFunc(t, nil)
	}
	for _, v := range []any{
		labels.Everything(), fields.Everything(), meta.NewDefaultRESTMapper(nil),
		map[string]cache.Config{"a": {}}, map[client.Object]cache.ByObject{&corev1.Pod{}: {}},
	} {
		if reflect.TypeOf(v).AssignableTo(t) {
			return reflect.ValueOf(v)
		}
	}
	panic("no example of " + t.String())
}

// checkFields sets each field of From alone, and expects that field of To alone to be set.
func checkFields[From, To any](t *testing.T, refused string, convert func(From) (To, error)) {
	for field := range reflect.TypeFor[From]().Fields() {
		if !field.IsExported() {
			continue
		}
		var in From
		reflect.ValueOf(&in).Elem().FieldByIndex(field.Index).Set(example(field.Type))
		out, err := convert(in)
		if (err != nil) != (field.Name == refused) {
			t.Errorf("%T.%s: got the error %v", in, field.Name, err)
		}
		if err != nil {
			continue
		}
		var set []string
		for outField, value := range reflect.ValueOf(out).Fields() {
			if !value.IsZero() && (value.Kind() != reflect.Map || value.Len() > 0) {
				set = append(set, outField.Name)
			}
		}
		if len(set) != 1 || set[0] != field.Name {
			t.Errorf("%T.%s arrived as %v", in, field.Name, set)
		}
	}
}

func TestEveryOptionArrivesInTheFieldOfItsName(t *testing.T) {
	checkFields(t, "NewInformer", convertOptions)
	checkFields(t, "", func(o cache.ByObject) (vanecache.ByObject, error) { return convertByObject("", o) })
	checkFields(t, "", func(o cache.Config) (vanecache.Config, error) {
		out, err := convertNamespaces("", map[string]cache.Config{"a": o})
		return out["a"], err
	})
}
