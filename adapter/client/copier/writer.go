package copier

// backgroundWriter sends one request while the next is read, and never two at
// once, since some targets take samples only in order.
type backgroundWriter struct {
	write   func(body []byte) error
	sending chan error // nil if no request is in flight
	failed  error
}

func (w *backgroundWriter) send(body []byte) error {
	if err := w.wait(); err != nil {
		return err
	}
	sending := make(chan error, 1)
	w.sending = sending
	go func() { sending <- w.write(body) }()
	return nil
}

// wait returns the failure of any request so far.
func (w *backgroundWriter) wait() error {
	if w.sending != nil {
		w.failed = <-w.sending
		w.sending = nil
	}
	return w.failed
}
