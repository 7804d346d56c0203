package children

import "k8s.io/apimachinery/pkg/types"

// AsProgram calls f as the program of another module. No test may run meanwhile.
func AsProgram(module string, f func()) {
	defer func(own string) { program = own }(program)
	program = module
	f()
}

// ForgetAnswer does to one child what the end of the process does.
func ForgetAnswer(uid types.UID) { answers.Remove(uid) }
