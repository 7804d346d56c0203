package raw

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	restwatch "k8s.io/client-go/rest/watch"

	"github.com/vane/vane/internal/encoding/compactjson"
)

var mediaTypes = []string{runtime.ContentTypeJSON, runtime.ContentTypeProtobuf}

func sample(name string, size int) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, GenerateName: "gen-", Namespace: "ns", UID: "uid", ResourceVersion: "7",
			Labels:                     map[string]string{"app": "web", "empty": ""},
			Annotations:                map[string]string{"note": `a "quoted" }`},
			OwnerReferences:            []metav1.OwnerReference{{UID: "other"}, {UID: "boss", Controller: new(true)}},
			Finalizers:                 []string{"keep"},
			DeletionTimestamp:          new(metav1.Unix(1700000000, 0)),
			DeletionGracePeriodSeconds: new(int64(30)),
			ManagedFields:              []metav1.ManagedFieldsEntry{{Manager: "test", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{}}`)}},
		},
		Data: map[string]string{"metadata": strings.Repeat("x", size)},
	}
}

// encoders returns Kubernetes' own encoders for a media type.
func encoders(mediaType string) (runtime.Encoder, *runtime.StreamSerializerInfo) {
	info, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
	return scheme.Codecs.EncoderForVersion(info.Serializer, corev1.SchemeGroupVersion), info.StreamSerializer
}

func encode(t testing.TB, mediaType string, obj runtime.Object) []byte {
	encoder, _ := encoders(mediaType)
	data, err := runtime.Encode(encoder, obj)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func encodeEvents(t testing.TB, mediaType string, events ...watch.Event) []byte {
	var out bytes.Buffer
	encoder, stream := encoders(mediaType)
	writer := restwatch.NewEncoder(streaming.NewEncoder(stream.NewFrameWriter(&out), stream.Serializer), encoder)
	for _, event := range events {
		if err := writer.Encode(&event); err != nil {
			t.Fatal(err)
		}
	}
	return out.Bytes()
}

func decode(t *testing.T, object Object) *corev1.ConfigMap {
	t.Helper()
	got := &corev1.ConfigMap{}
	err := json.Unmarshal(object.Data, got)
	if object.Encoding == Protobuf {
		err = got.Unmarshal(object.Data)
	}
	if err != nil {
		t.Fatal(err)
	}
	got.TypeMeta = metav1.TypeMeta{}
	return got
}

func TestScanFindsTheMetadata(t *testing.T) {
	want := Meta{
		Name: []byte("a"), GenerateName: []byte("gen-"), Namespace: []byte("ns"), UID: []byte("uid"),
		ResourceVersion: []byte("7"), Controller: []byte("boss"),
		Labels:      []Label{{[]byte("app"), []byte("web")}, {[]byte("empty"), []byte{}}},
		Terminating: true, HasGrace: true, HasFinalizers: true,
	}
	for _, mediaType := range mediaTypes {
		body, err := Open(encode(t, mediaType, sample("a", 10)))
		object, declared := body.Object, body.Type
		var got Meta
		if err := errors.Join(err, object.Scan(&got)); err != nil || declared.Kind != "ConfigMap" || declared.APIVersion != "v1" {
			t.Fatalf("%s: got %v, %v", mediaType, declared, err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", mediaType, diff)
		}
	}
}

func TestTrimmingKeepsTheRest(t *testing.T) {
	for _, mediaType := range mediaTypes {
		want := sample("a", 10)
		object, _ := Unwrap(encode(t, mediaType, want))
		if diff := cmp.Diff(&corev1.ConfigMap{ObjectMeta: want.ObjectMeta}, decode(t, object.OnlyMetadata())); diff != "" {
			t.Errorf("%s, only metadata: %s", mediaType, diff)
		}
		want.ManagedFields = nil
		if diff := cmp.Diff(want, decode(t, object.WithoutManagedFields())); diff != "" {
			t.Errorf("%s, without managedFields: %s", mediaType, diff)
		}
	}
}

func TestWatchReadsEventsOfAnySizeInAnyPieces(t *testing.T) {
	closing := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{metav1.InitialEventsAnnotationKey: "true"}}}
	events := []watch.Event{
		{Type: watch.Added, Object: sample("a", 10)}, {Type: watch.Modified, Object: sample("b", 3*busyBuffer)},
		{Type: watch.Bookmark, Object: closing}, {Type: watch.Deleted, Object: sample("c", 0)},
	}
	gone := watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus}
	for _, mediaType := range mediaTypes {
		for _, pieces := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
			w := NewWatch(io.NopCloser(pieces(bytes.NewReader(encodeEvents(t, mediaType, append(events, gone)...)))))
			for _, want := range events {
				kind, item, err := w.Next()
				if err != nil || kind != want.Type || item.Meta.EndsInitialEvents != (kind == watch.Bookmark) {
					t.Fatalf("%s: got %s, %v; want %s", mediaType, kind, err, want.Type)
				}
				if !cmp.Equal(want.Object, decode(t, item.Object)) {
					t.Errorf("%s: the object of the %s event changed", mediaType, kind)
				}
			}
			if _, _, err := w.Next(); !apierrors.IsResourceExpired(err) {
				t.Errorf("%s: the error event gave %v", mediaType, err)
			}
			if _, _, err := w.Next(); !errors.Is(err, io.EOF) {
				t.Errorf("%s: the end gave %v", mediaType, err)
			}
		}
	}
}

func TestAWatchCutInsideAFrameIsNotACleanEnd(t *testing.T) {
	for _, mediaType := range mediaTypes {
		stream := encodeEvents(t, mediaType, watch.Event{Type: watch.Added, Object: sample("a", 10)})
		for n := 1; n < len(stream)-1; n++ {
			if _, _, err := NewWatch(io.NopCloser(bytes.NewReader(stream[:n]))).Next(); !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("%s cut at %d of %d: %v", mediaType, n, len(stream), err)
			}
		}
	}
}

func sampleList() *corev1.ConfigMapList {
	return &corev1.ConfigMapList{
		ListMeta: metav1.ListMeta{ResourceVersion: "9", Continue: "next"},
		Items:    []corev1.ConfigMap{*sample("a", 10), *sample("b", 20)},
	}
}

func TestReadListGivesEachItem(t *testing.T) {
	for _, mediaType := range mediaTypes {
		for _, want := range []*corev1.ConfigMapList{sampleList(), {ListMeta: metav1.ListMeta{ResourceVersion: "3"}}} {
			got := &corev1.ConfigMapList{}
			var err error
			got.ListMeta, err = ReadList(iotest.OneByteReader(bytes.NewReader(encode(t, mediaType, want))), func(item *Item) {
				got.Items = append(got.Items, *decode(t, item.Object))
			})
			if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Errorf("%s: %v %s", mediaType, err, diff)
			}
		}
	}
}

func TestAListThatIsCutOrIsNoListIsAnError(t *testing.T) {
	bodies := [][]byte{[]byte(`{}`), []byte(`<html>`), []byte(`{"kind":"Status","metadata":{}}`), []byte(`{"items":5}`)}
	for _, mediaType := range mediaTypes {
		body := encode(t, mediaType, sampleList())
		// The last bytes are a newline, or empty fields of the envelope.
		for n := range len(body) - 4 {
			bodies = append(bodies, body[:n])
		}
	}
	for _, body := range bodies {
		if _, err := ReadList(bytes.NewReader(body), func(*Item) {}); err == nil {
			t.Fatalf("%q was taken for a whole list", body)
		}
	}
}

func FuzzResponsesEndWithoutPanic(f *testing.F) {
	for _, mediaType := range mediaTypes {
		f.Add(encode(f, mediaType, sampleList()))
		f.Add(encode(f, mediaType, sample("a", 1)))
		f.Add(encodeEvents(f, mediaType, watch.Event{Type: watch.Added, Object: sample("a", 1)}))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		check := func(item *Item) {
			if cut := item.Object.WithoutManagedFields(); cut.Encoding == Protobuf {
				if entries, _ := cut.ProtoManagedFields(); len(entries) > 0 {
					t.Errorf("%d managedFields are left after cutting them", len(entries))
				}
				_, _ = item.Object.ProtoManagedFields()
			} else if _, left := jsonMember(cut.Metadata(), "managedFields"); left {
				t.Errorf("managedFields are left after cutting them: %s", cut.Data)
			}
			var short Meta
			if kept := (Object{Encoding: CompactJSON, Data: compactjson.Append(nil, item.Object.Data)}); item.Object.Encoding == JSON {
				if err := kept.ForScan().Scan(&short); err != nil || fmt.Sprint(short) != fmt.Sprint(item.Meta) {
					t.Errorf("the compact form scans as %v, not %v: %v", short, item.Meta, err)
				}
			}
			var again Meta
			if err := item.Object.WithoutManagedFields().Scan(&again); err != nil || !bytes.Equal(again.Name, item.Meta.Name) {
				t.Errorf("cutting managedFields turned the name %q into %q: %v", item.Meta.Name, again.Name, err)
			}
		}
		_, _ = ReadList(bytes.NewReader(body), check)
		for w := NewWatch(io.NopCloser(bytes.NewReader(body))); ; {
			_, item, err := w.Next()
			if err != nil {
				break
			}
			check(item)
		}
		if opened, err := Open(body); err == nil {
			object := opened.Object
			if item := (&Item{Object: object}); object.Scan(&item.Meta) == nil {
				check(item)
			}
		}
	})
}

func TestAWatchWaitsWithASmallBuffer(t *testing.T) {
	for _, mediaType := range mediaTypes {
		var events []watch.Event
		for _, size := range []int{100_000, 10, 10, 100_000} {
			events = append(events, watch.Event{Type: watch.Modified, Object: sample(fmt.Sprint(size), size)})
		}
		w := NewWatch(io.NopCloser(bytes.NewReader(encodeEvents(t, mediaType, events...))))
		for _, sent := range events {
			if _, item, err := w.Next(); err != nil || string(item.Meta.Name) != sent.Object.(*corev1.ConfigMap).Name {
				t.Fatalf("%s: an event was lost: %v", mediaType, err)
			}
		}
		if _, _, err := w.Next(); !errors.Is(err, io.EOF) || cap(w.r.buf) > quietBuffer || w.item.Object.Data != nil {
			t.Errorf("%s: it ended with %v, a buffer of %d bytes, and an item of %d", mediaType, err, cap(w.r.buf), len(w.item.Object.Data))
		}
	}
}

func TestMembersOfAJSONEventMayComeInAnyOrder(t *testing.T) {
	const object = `{"metadata":{"name":"a"}}`
	stream := ` { "object" : ` + object + ` , "more":[1,"}"], "n":5, "type" : "ADDED" } {"type":"DELETED","object":` + object + `,"n":5}`
	w := NewWatch(io.NopCloser(iotest.OneByteReader(strings.NewReader(stream))))
	for _, want := range []watch.EventType{watch.Added, watch.Deleted} {
		if kind, item, err := w.Next(); err != nil || kind != want || string(item.Object.Data) != object {
			t.Fatalf("got %s, %v and %v; want %s", kind, item, err, want)
		}
	}
}
