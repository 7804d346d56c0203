package jsonedit

import (
	"encoding/json"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

type carried struct {
	Meta    struct{}           `json:"metadata,omitzero"`
	Count   int                `json:"count"`
	Inner   carriedItem        `json:"inner,omitzero"`
	Pointer *carriedItem       `json:"pointer,omitempty"`
	Map     map[string]string  `json:"map"`
	ByName  map[string]carried `json:"byName,omitempty"`
	Items   []carriedItem      `json:"items,omitempty"`
	Args    []string           `json:"args,omitempty"`
	Set     []string           `json:"set,omitempty" patchStrategy:"merge"`
}

type carriedItem struct {
	Name string             `json:"name,omitempty"`
	Port int                `json:"port"`
	More struct{ Port int } `json:"more,omitzero"`
}

func meaning(t *testing.T, text []byte) (value any) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

func TestCarry(t *testing.T) {
	for name, tt := range map[string]struct {
		original, before, after, want string
		transformed, fill             bool
	}{
		"a zero field stays absent":  {original: `{}`, before: `{count:0}`, after: `{count:0,args:[]}`, want: `{args:[]}`},
		"unless it is to be filled":  {original: `{x:1}`, before: `{count:0,map:null}`, after: `{count:0,map:null}`, want: `{x:1,count:0}`, fill: true},
		"or its struct is new":       {original: `{}`, before: `{inner:{port:0}}`, after: `{inner:{name:a,port:0}}`, want: `{inner:{name:a,port:0}}`},
		"a pointer is removed whole": {original: `{pointer:{port:1,x:1}}`, before: `{pointer:{port:1}}`, after: `{}`, want: `{}`},
		"so is a map's entry":        {original: `{byName:{a:{count:1,x:1}}}`, before: `{byName:{a:{count:1}}}`, after: `{}`, want: `{}`},
		"a spec is only emptied":     {original: `{inner:{port:1,x:1}}`, before: `{inner:{port:1}}`, after: `{}`, want: `{inner:{x:1}}`},
		"but not a nested one":       {original: `{inner:{more:{port:1,x:1}}}`, before: `{inner:{more:{port:1}}}`, after: `{inner:{}}`, want: `{inner:{}}`},
		"a null can be removed":      {original: `{raw:{a:null}}`, before: `{raw:{a:null}}`, after: `{raw:{}}`, want: `{raw:{}}`},
		"an item with nothing in common is new": {
			original: `{items:[{host:a,port:1,x:1}]}`, before: `{items:[{host:a,port:1}]}`,
			after: `{items:[{host:b,port:2}]}`, want: `{items:[{host:b,port:2}]}`,
		},
		"so is one that is half alike and elsewhere": {
			original: `{items:[{host:a,port:1,x:1},{host:k}]}`, before: `{items:[{host:a,port:1},{host:k}]}`,
			after: `{items:[{host:k},{host:b,port:1}]}`, want: `{items:[{host:k},{host:b,port:1}]}`,
		},
		"an item with one value is edited": {original: `{items:[{port:1,x:1}]}`, before: `{items:[{port:1}]}`, after: `{items:[{port:2}]}`, want: `{items:[{port:2,x:1}]}`},
		"items of one name go by their values": {
			original: `{items:[{name:a,path:p,x:1},{name:a,path:q,x:2}]}`, before: `{items:[{name:a,path:p},{name:a,path:q}]}`,
			after: `{items:[{name:a,path:q,port:1}]}`, want: `{items:[{name:a,path:q,port:1,x:2}]}`,
		},
		"an added item stays out of a new list": {original: `{}`, before: `{args:[t]}`, after: `{args:[t,a]}`, want: `{args:[a]}`, transformed: true},
		"a map is only emptied":                 {original: `{map:{a:b,c:d}}`, before: `{map:{a:b}}`, after: `{map:null}`, want: `{map:{c:d}}`},
		"a map with nothing left":               {original: `{map:{a:b}}`, before: `{map:{a:b}}`, after: `{map:null}`, want: `{map:null}`},
		"a replaced item passes none":           {original: `{items:[{name:a,port:1,x:1}]}`, before: `{items:[{name:a,port:1}]}`, after: `{items:[{name:b,port:2}]}`, want: `{items:[{name:b,port:2}]}`},
		"a renamed one keeps all":               {original: `{items:[{name:a,port:1,x:1}]}`, before: `{items:[{name:a,port:1}]}`, after: `{items:[{name:b,port:1}]}`, want: `{items:[{name:b,port:1,x:1}]}`},
		"conditions go by type": {
			original: `{items:[{type:a,status:n,x:1},{type:b,status:n,x:2}]}`, before: `{items:[{type:a,status:n},{type:b,status:n}]}`,
			after: `{items:[{type:b,status:y},{type:c,status:n}]}`, want: `{items:[{type:b,status:y,x:2},{type:c,status:n}]}`,
		},
		"items that read alike keep their places": {
			original: `{items:[{port:1,x:1},{port:1,x:2}]}`, before: `{items:[{port:1},{port:1}]}`,
			after: `{items:[{port:1},{port:2}]}`, want: `{items:[{port:1,x:1},{port:2,x:2}]}`,
		},
		"hidden items keep theirs": {original: `{args:[h,a,i,b,j]}`, before: `{args:[a,b]}`, after: `{args:[b]}`, want: `{args:[h,i,b,j]}`, transformed: true},
		"an added item stays out":  {original: `{args:[a]}`, before: `{args:[t,a]}`, after: `{args:[t,a,b]}`, want: `{args:[a,b]}`, transformed: true},
		"a hidden set is added to": {original: `{set:[a,b]}`, before: `{}`, after: `{set:[b,c]}`, want: `{set:[a,b,c]}`, transformed: true},
		"so are hidden named items": {
			original: `{items:[{name:a,port:1},{name:b,port:1,x:1}]}`, before: `{}`, after: `{items:[{name:b,port:2}]}`,
			want: `{items:[{name:a,port:1},{name:b,port:2}]}`, transformed: true,
		},
		"another hidden list is set": {original: `{args:[a,b]}`, before: `{}`, after: `{args:[c]}`, want: `{args:[c]}`, transformed: true},
	} {
		t.Run(name, func(t *testing.T) {
			carry := Carry{Before: quoted(tt.before), After: quoted(tt.after), Type: reflect.TypeFor[carried](), Transformed: tt.transformed, Fill: tt.fill}
			got, err := carry.Into(quoted(tt.original))
			if err != nil || !reflect.DeepEqual(meaning(t, got), meaning(t, quoted(tt.want))) {
				t.Errorf("got %s, %v, want %s", got, err, quoted(tt.want))
			}
		})
	}
}

var bareWord = regexp.MustCompile(`[a-zA-Z]+`)

// quoted turns the table's short form into JSON.
func quoted(short string) []byte {
	return []byte(strings.ReplaceAll(bareWord.ReplaceAllString(short, `"$0"`), `"null"`, "null"))
}

func FuzzCarry(f *testing.F) {
	f.Add(quoted(`{items:[{name:a,x:1},{name:b}],map:{a:b}}`), quoted(`{items:[{name:b}],count:0}`), quoted(`{items:[{name:c},{name:b,port:1}],map:null}`))
	f.Fuzz(func(t *testing.T, original, before, after []byte) {
		for _, transformed := range []bool{false, true} {
			carry := Carry{Before: before, After: after, Type: reflect.TypeFor[carried](), Transformed: transformed, Fill: !transformed}
			got, err := carry.Into(original)
			if !json.Valid(original) || !json.Valid(before) || !json.Valid(after) {
				return
			}
			if err != nil || !json.Valid(got) {
				t.Fatalf("got %s, %v, want JSON", got, err)
			}
			carry.After, carry.Fill = before, false
			if got, _ = carry.Into(original); !reflect.DeepEqual(meaning(t, got), meaning(t, original)) {
				t.Fatalf("no edit has turned %s into %s", original, got)
			}
		}
	})
}
