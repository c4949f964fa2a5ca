package wait

// Turn lets the goroutines that are ready on this processor run first. One that gathers their work
// calls it when it is woken, since the scheduler runs a woken goroutine next, which would make every
// batch one item long.
//
// runtime.Gosched does that only while no other processor is idle: it uses the global queue, where an
// idle one looks first. Here the caller is woken and at once displaced, to the end of the local queue.
func Turn() {
	woken := make(chan struct{})
	go func() {
		close(woken)
		go func() {}()
	}()
	<-woken
}
