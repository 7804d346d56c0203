package children

import "k8s.io/apimachinery/pkg/types"

// ForgetAnswer does to one child what the end of the process does.
func ForgetAnswer(uid types.UID) { answers.Remove(uid) }
