package filters

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	authnv1 "k8s.io/api/authentication/v1"
	authzv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	authnclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authzclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
)

const (
	rememberYes = time.Minute
	rememberNo  = 10 * time.Second
	maxAnswers  = 1024
)

// reviewer asks the API server who a caller is and what it may do. It remembers
// answers, but not failures, under hashes: no token is kept, and a caller
// cannot choose the size of a key.
type reviewer struct {
	tokens    authnclient.TokenReviewInterface
	access    authzclient.SubjectAccessReviewInterface
	users     *cache.LRUExpireCache // *authnv1.UserInfo, nil for a bad token
	decisions *cache.LRUExpireCache // bool
}

func newReviewer(config *rest.Config, httpClient *http.Client) (*reviewer, error) {
	if config == nil {
		return nil, errors.New("the *rest.Config is nil")
	}
	if httpClient == nil {
		var err error
		if httpClient, err = rest.HTTPClientFor(config); err != nil {
			return nil, err
		}
	}
	authn, err := authnclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	authz, err := authzclient.NewForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &reviewer{
		tokens:    authn.TokenReviews(),
		access:    authz.SubjectAccessReviews(),
		users:     cache.NewLRUExpireCache(maxAnswers),
		decisions: cache.NewLRUExpireCache(maxAnswers),
	}, nil
}

// authenticate returns nil for a token that the server does not accept.
func (r *reviewer) authenticate(ctx context.Context, token string) (*authnv1.UserInfo, error) {
	return remembered(r.users, []byte(token), func() (*authnv1.UserInfo, error) {
		review, err := r.tokens.Create(ctx, &authnv1.TokenReview{Spec: authnv1.TokenReviewSpec{Token: token}}, metav1.CreateOptions{})
		if err != nil || !review.Status.Authenticated {
			return nil, err
		}
		return review.Status.User.DeepCopy(), nil // A copy, so that the review and its token are let go.
	})
}

func (r *reviewer) authorize(ctx context.Context, user *authnv1.UserInfo, verb, path string) (bool, error) {
	spec := authzv1.SubjectAccessReviewSpec{
		User:                  user.Username,
		UID:                   user.UID,
		Groups:                user.Groups,
		Extra:                 map[string]authzv1.ExtraValue{},
		NonResourceAttributes: &authzv1.NonResourceAttributes{Verb: verb, Path: path},
	}
	for name, values := range user.Extra {
		spec.Extra[name] = authzv1.ExtraValue(values)
	}
	question, err := json.Marshal(spec)
	if err != nil {
		return false, err
	}
	return remembered(r.decisions, question, func() (bool, error) {
		review, err := r.access.Create(ctx, &authzv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	})
}

// remembered returns a recent answer to question, or asks. The zero answer is a no.
func remembered[A comparable](answers *cache.LRUExpireCache, question []byte, ask func() (A, error)) (A, error) {
	key := sha256.Sum256(question)
	if known, ok := answers.Get(key); ok {
		return known.(A), nil
	}
	var no A
	answer, err := ask()
	switch {
	case err != nil:
		return no, err
	case answer == no:
		answers.Add(key, answer, rememberNo)
	default:
		answers.Add(key, answer, rememberYes)
	}
	return answer, nil
}
