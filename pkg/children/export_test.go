package children

import "k8s.io/apimachinery/pkg/types"

// AsProgram calls f as the program of another module. No test may run meanwhile.
func AsProgram(module string, f func()) {
	defer func(own string) { program = own }(program)
	program = module
	f()
}

// ForgetSettled has each child compared again, as after the start of a process.
func ForgetSettled(uids ...types.UID) {
	for _, uid := range uids {
		slotOf(uid).Store(0)
	}
	for i := 0; uids == nil && i < len(settled); i++ {
		settled[i].Store(0)
	}
}

// ForgetAnswer does to one child what the end of the process does.
func ForgetAnswer(uid types.UID) {
	answers.Remove(uid)
	ForgetSettled(uid)
}
