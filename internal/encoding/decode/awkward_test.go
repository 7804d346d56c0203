package decode

import (
	stdjson "encoding/json"
	"errors"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// awkward uses every rule of encoding/json that a custom resource could.
type awkward struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Untagged string
	Skipped  string `json:"-"`
	Dash     string `json:"-,"` //nolint:staticcheck // The odd name is the point.
	hidden   string

	Small    int8                         `json:"small"`
	Big      int64                        `json:"big"`
	Unsigned uint32                       `json:"unsigned"`
	Ratio    float64                      `json:"ratio"`
	Flag     **bool                       `json:"flag"`
	Number   stdjson.Number               `json:"number"`
	Bytes    []byte                       `json:"bytes"`
	Pair     [2]int                       `json:"pair"`
	Any      any                          `json:"any"`
	Raw      stdjson.RawMessage           `json:"raw"`
	Embedded runtime.RawExtension         `json:"embedded"`
	Port     intstr.IntOrString           `json:"port"`
	Sizes    map[string]resource.Quantity `json:"sizes"`
	Limits   corev1.ResourceList          `json:"limits"`
	Count    int32                        `json:"count"`
	Size     *resource.Quantity           `json:"size"`
	When     metav1.Time                  `json:"when"`
	Std      *time.Time                   `json:"std"`
	Every    metav1.Duration              `json:"every"`
	Address  netip.Addr                   `json:"address"`
	ByNumber map[int]string               `json:"byNumber"`
	ByText   map[upper]string             `json:"byText"`
	Lists    map[string][]string          `json:"lists"`
	Labels   map[string]string            `json:"labels"`
	Keeper   keeper                       `json:"keeper"`
	Keepers  []*keeper                    `json:"keepers"`
	Children []awkward                    `json:"children"`
	Tree     tree                         `json:"tree"`
	Empty    *struct{}                    `json:"empty"`

	Quoted struct {
		N int `json:"n,string"`
	} `json:"quoted"`
	Shadow struct {
		Inner
		A int `json:"a"`
	} `json:"shadow"`
	ViaPointer struct{ *Inner }      `json:"viaPointer"`
	Unexported struct{ inner }       `json:"unexported"`
	Unnamed    struct{ metav1.Time } `json:"unnamed"`
	Inner      `json:"named"`
}

func (a *awkward) DeepCopyObject() runtime.Object { return new(*a) }

type Inner struct {
	A string `json:"a"`
	B string `json:"b"`
}

type inner struct {
	C string `json:"c"`
}

type tree map[string]tree

// upper is a map key with an unmarshaler.
type upper string

func (u *upper) UnmarshalText(text []byte) error {
	*u = upper(strings.ToUpper(string(text)))
	return nil
}

// keeper keeps the bytes that it is given, which encoding/json's callers get away with.
type keeper struct{ kept []byte }

func (k *keeper) UnmarshalJSON(data []byte) error {
	switch k.kept = data; string(data) {
	case `"refuse"`:
		return errors.New("refused")
	case `"panic"`:
		panic("as asked")
	}
	return nil
}

var awkwardSamples = []string{
	`{"apiVersion":"v1","kind":"X","metadata":{"name":"a","labels":{"a":"b"},"creationTimestamp":null}}`,
	`{"Untagged":"u","untagged":"wrong case","Skipped":"s","-":"dash","hidden":"h","unknown":{"a":[1,"}"]}}`,
	`{"small":-128,"big":-9223372036854775808,"unsigned":7,"ratio":1e-3,"flag":true,"number":1.50}`,
	`{"small":128}`, `{"small":1.0}`, `{"small":"1"}`, `{"big":-0}`, `{"unsigned":-1}`, `{"flag":"true"}`,
	`{"bytes":"AQI=","pair":[1],"any":{"n":1,"f":1.5,"l":[null]},"raw":{ "a" : 1 },"embedded":{"kind":"Y"}}`,
	`{"port":"http","sizes":{"cpu":"100m","n":2,"none":null},"size":"1Gi","when":"2024-02-29T12:00:00+01:00"}`,
	`{"port":8080,"std":"2024-02-29T12:00:00.5Z","every":"1m","address":"127.0.0.1"}`,
	`{"limits":{"cpu":" 1 ","huge":"1e30","n":0.5,"none":null},"count":2147483647}`, `{"count":2147483648}`, `{"limits":{"cpu":""}}`,
	`{"bytes":""}`, `{"bytes":"AQ"}`, `{"bytes":[1]}`, `{"bytes":"AQ\nI="}`, `{"every":"soon"}`, `{"every":null}`, `{"every":1}`,
	`{"ratio":1e999}`, `{"ratio":"1"}`, `{"ratio":-0}`, `{"ratio":3}`, `{"unsigned":4294967296}`, `{"Untagged":"a \"b\"\n\u003c at 0123456789"}`,
	`{"port":4294967296}`, `{"when":""}`, `{"size":"plenty"}`,
	`{"byNumber":{"1":"a"},"byText":{"a":"b"},"lists":{"a":[],"b":null,"c":["x",null]},"labels":{"a":null}}`,
	`{"keeper":{"a":1},"keepers":[null,"x"],"tree":{"a":{"b":{}},"c":null},"empty":{}}`, `{"keeper":null}`, `{"keeper":"refuse"}`,
	`{"children":[{"children":[{},null]},{"small":1},{},{},{},{}]}`, `{"children":[]}`, `{"children":{}}`,
	`{"quoted":{"n":"5"},"shadow":{"a":1,"b":"b"},"viaPointer":{"a":"a"},"unexported":{"c":"c"},"named":{"a":"a"},"a":"no"}`,
	`{"unnamed":"2024-02-29T12:00:00Z"}`, `{"unnamed":{}}`,
	`{"named":{"a":"1"},"named":{"b":"2"},"labels":{"a":"1"},"labels":{"b":"2","b":"3"}}`,
	`{"sm\u0061ll":1,"Untagged":"\u00e9\ud83d\ude00\n` + "\xff" + `"}`,
	"{ \"small\" :\t1 ,\n\"flag\" : null , \"children\" : [ { } ] }",
	`{"small":null,"Untagged":null,"named":null,"when":null,"port":null,"size":null,"raw":null,"embedded":null}`,
}
