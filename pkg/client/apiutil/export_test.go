package apiutil

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
)

// SetListLifetime keeps a test from depending on the time that it takes.
func SetListLifetime(mapper meta.RESTMapper, d time.Duration) { mapper.(*lazyMapper).listLifetime = d }

// AgeList ends the lifetime of the last list of groups.
func AgeList(mapper meta.RESTMapper) {
	known := mapper.(*lazyMapper).known.Load()
	known.listedAt, known.allListedAt = time.Time{}, time.Time{}
}

// MapperOf returns what answers for a group.
func MapperOf(mapper meta.RESTMapper, group string) meta.RESTMapper {
	return mapper.(*lazyMapper).known.Load().mapper(group)
}

// MadeMappers counts client-go's mappers in the catalog.
func MadeMappers(mapper meta.RESTMapper) (n int) {
	for range mapper.(*lazyMapper).known.Load().mappers.Range {
		n++
	}
	return n
}
