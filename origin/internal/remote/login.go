package remote

import (
	"fmt"
	"os"
	"strings"
	"sync"
)

// NoCredentials is the value of a mount's credentials option for a store that is open to all.
const NoCredentials = "none"

// A Login keeps what Load made of the credentials until the store rejects it, so that a rotated
// file is read again. It is safe for concurrent use.
type Login[T any] struct {
	Load func() (*T, error)

	mu      sync.Mutex // held during Load
	current *T
}

// Get returns the login in force, and loads one if there is none.
func (l *Login[T]) Get() (login *T, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil {
		if login, err = l.Load(); err != nil {
			return nil, err
		}
		l.current = login
	}
	return l.current, nil
}

// Forget makes the next Get load again.
func (l *Login[T]) Forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current = nil
}

// ReadCredentials returns a file's text, without what editors put around it.
func ReadCredentials(file string) (string, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("read the credentials: %w", err)
	}
	return strings.Trim(string(data), "\ufeff\r\n"), nil
}
