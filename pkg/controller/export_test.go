package controller

// WithFreeSteps returns o with another number of steps that a hot loop takes at full speed.
func WithFreeSteps(o Options, n int) Options {
	o.freeSteps = n
	return o
}
