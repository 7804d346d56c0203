package jsonedit

import (
	"encoding/json"
	"reflect"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
)

func FuzzMergePatch(f *testing.F) {
	f.Add(quoted(`{a:{b:1,c:[{d:1,e:2}]},f:null,g:1}`), quoted(`{h:{j:null,i:1.0},f:null,a:{c:[{e:2,d:1}],b:1}}`))
	f.Add(quoted(`{a:[{d:1}],b:{c:1},d:1,d:2}`), quoted(`{a:[{d:1,e:2}],b:[],d:2}`))
	f.Add([]byte(`{"a":"\u0041","b":"x"}`), []byte(`{"\u0061":"A", "b":null}`))
	f.Add(quoted(`null`), quoted(`{a:}`))
	f.Fuzz(func(t *testing.T, from, to []byte) {
		got, err := MergePatch(from, to)
		if !json.Valid(from) || !json.Valid(to) || from[0] != '{' || to[0] != '{' {
			return
		}
		want, wantErr := jsonpatch.CreateMergePatch(from, to)
		if err != nil || wantErr != nil || !reflect.DeepEqual(meaning(t, got), meaning(t, want)) {
			t.Errorf("got %s, %v, want %s, %v", got, err, want, wantErr)
		}
	})
}
