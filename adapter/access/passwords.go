package access

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"sync"

	"github.com/prometheus/common/config"
	"golang.org/x/crypto/bcrypt"
)

// maxRemembered bounds each set of remembered credentials.
const maxRemembered = 4096

type digest [sha256.Size]byte

// passwords checks credentials against bcrypt hashes, which is slow by design,
// and so remembers its verdicts.
type passwords struct {
	hashes map[string]config.Secret
	// decoy is hashed against for an unknown user, so that timing tells nothing.
	decoy config.Secret
	// hashing admits one bcrypt run at a time: guessing gets one core at most.
	hashing chan struct{}

	mu sync.RWMutex
	// Two sets, so that a flood of wrong guesses evicts no right one.
	right, wrong map[digest]bool
}

// newPasswords returns nil if there are no users.
func newPasswords(hashes map[string]config.Secret) (*passwords, error) {
	if len(hashes) == 0 {
		return nil, nil
	}
	p := &passwords{hashes: hashes, hashing: make(chan struct{}, 1), right: map[digest]bool{}, wrong: map[digest]bool{}}
	for user, hash := range hashes {
		if _, err := bcrypt.Cost([]byte(hash)); err != nil {
			const remedy = `make one with htpasswd -nBC 10 ""`
			return nil, fmt.Errorf("basic_auth_users: the password of %q is not a bcrypt hash: %s", user, remedy)
		}
		p.decoy = hash // Any user's will do.
	}
	return p, nil
}

func (p *passwords) verify(r *http.Request) bool {
	user, password, ok := r.BasicAuth()
	if !ok {
		return false
	}
	key := sha256.Sum256([]byte(user + ":" + password))
	if right, known := p.recall(key); known {
		return right
	}
	select {
	case p.hashing <- struct{}{}:
		defer func() { <-p.hashing }()
	case <-r.Context().Done():
		return false
	}
	// A sender's shards all arrive together, and one of them may have finished.
	if right, known := p.recall(key); known {
		return right
	}
	hash, exists := p.hashes[user]
	if !exists {
		hash = p.decoy
	}
	right := bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)) == nil && exists
	p.remember(key, right)
	return right
}

func (p *passwords) recall(key digest) (right, known bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	right = p.right[key]
	return right, right || p.wrong[key]
}

func (p *passwords) remember(key digest, right bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	set := p.wrong
	if right {
		set = p.right
	}
	if len(set) >= maxRemembered {
		clear(set)
	}
	set[key] = true
}
