package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// login is a ticket-granting ticket and its holder.
type login struct {
	client *client.Client
	ticket messages.Ticket
	key    types.EncryptionKey
}

// fetch logs in, and asks the KDC for a ticket to a server.
func (c *Client) fetch(server string) (_ *Ticket, err error) {
	defer func() {
		// gokrb5 reads past the end of a cache that kinit is still writing.
		if recover() != nil {
			err = fmt.Errorf("%s, %s or a KDC's reply is damaged", cmp.Or(c.options.Keytab, c.cache), c.configPath)
		}
	}()
	settings, err := loadConfig(c.configPath)
	if err != nil {
		return nil, err
	}
	logIn := c.logInWithCache
	if c.options.Keytab != "" {
		logIn = c.logInWithKeytab
	}
	l, err := logIn(settings)
	if err != nil {
		return nil, err
	}
	defer l.client.Destroy()
	return l.ticketFor(server)
}

// canonicalizing matches a setting that has no effect here, and whose value "fallback" gokrb5 refuses.
var canonicalizing = regexp.MustCompile(`(?m)^\s*dns_canonicalize_hostname\b.*$`)

// loadConfig reads the files of a list such as $KRB5_CONFIG, and takes the first that exists.
func loadConfig(paths string) (*config.Config, error) {
	var text []byte
	var err error
	for path := range strings.SplitSeq(paths, ":") {
		text, err = os.ReadFile(path)
		if !errors.Is(err, os.ErrNotExist) {
			break
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read Kerberos's configuration (set $KRB5_CONFIG): %w", err)
	}
	settings, err := config.NewFromString(canonicalizing.ReplaceAllString(string(text), ""))
	if err != nil && !errors.As(err, new(config.UnsupportedDirective)) {
		return nil, fmt.Errorf("%s: %w", paths, err)
	}
	defaults := &settings.LibDefaults
	defaults.DefaultTGSEnctypeIDs = slices.DeleteFunc(defaults.DefaultTGSEnctypeIDs, func(id int32) bool { return !isAES(id) })
	return settings, nil
}

func (c *Client) logInWithKeytab(settings *config.Config) (*login, error) {
	path := c.options.Keytab
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the keytab: %w", err)
	}
	keys := keytab.New()
	err = keys.Unmarshal(content)
	if err != nil || len(keys.Entries) == 0 {
		return nil, fmt.Errorf("%s is no keytab", path) // gokrb5's error would quote the keys.
	}
	first := keys.Entries[0].Principal
	name, realm, _ := strings.Cut(cmp.Or(c.options.Principal, first.String()), "@")
	realm = cmp.Or(realm, settings.LibDefaults.DefaultRealm, first.Realm)
	principal := name + "@" + realm

	// The KDC must not choose a type of key that the keytab lacks.
	var held []int32
	for _, entry := range keys.Entries {
		if entry.Principal.String() == principal {
			held = append(held, entry.Key.KeyType)
		}
	}
	if len(held) == 0 {
		return nil, fmt.Errorf("the keytab %s has no key for %s: its first is for %s", path, principal, first)
	}
	defaults := &settings.LibDefaults
	defaults.DefaultTktEnctypeIDs = slices.DeleteFunc(defaults.DefaultTktEnctypeIDs, func(id int32) bool {
		return !slices.Contains(held, id)
	})

	// Active Directory does not take part in the negotiation of FAST.
	user := client.NewWithKeytab(name, realm, keys, settings, client.DisablePAFXFAST(true))
	request, err := messages.NewASReqForTGT(realm, settings, user.Credentials.CName())
	if err != nil {
		return nil, err
	}
	reply, err := user.ASExchange(realm, request, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot log in to Kerberos as %s with %s: %w", principal, path, explain(err))
	}
	return &login{client: user, ticket: reply.Ticket, key: reply.DecryptedEncPart.Key}, nil
}

func (c *Client) logInWithCache(settings *config.Config) (*login, error) {
	const cure = "give --hbase.keytab, or run kinit with KRB5CCNAME=FILE:PATH"
	cache, err := credentials.LoadCCache(c.cache)
	if err != nil {
		return nil, fmt.Errorf("no Kerberos credentials (%s): %w", cure, err)
	}
	name, realm := cache.GetClientPrincipalName().PrincipalNameString(), cache.GetClientRealm()
	if !slices.Contains([]string{"", name, name + "@" + realm}, c.options.Principal) {
		return nil, fmt.Errorf("kinit's cache %s is for %s@%s, not for %s", c.cache, name, realm, c.options.Principal)
	}
	granting, found := cache.GetEntry(grantingService(realm))
	if !found || time.Now().After(granting.EndTime) {
		return nil, fmt.Errorf("the Kerberos ticket in %s has expired: %s", c.cache, cure)
	}
	l := &login{key: granting.Key}
	l.client, err = client.NewFromCCache(cache, settings)
	if err == nil {
		err = l.ticket.Unmarshal(granting.Ticket)
	}
	if err != nil {
		return nil, fmt.Errorf("kinit's cache %s: %w", c.cache, err)
	}
	return l, nil
}

func grantingService(realm string) types.PrincipalName {
	return types.NewPrincipalName(nametype.KRB_NT_SRV_INST, "krbtgt/"+realm)
}

func (l *login) ticketFor(server string) (*Ticket, error) {
	home := l.client.Credentials.Realm()
	name, realm, _ := strings.Cut(server, "@")
	_, host, _ := strings.Cut(name, "/")
	realm = cmp.Or(realm, l.client.Config.ResolveRealm(host), home)
	if realm != home {
		_, reply, err := l.client.TGSREQGenerateAndExchange(grantingService(realm), home, l.ticket, l.key, false)
		if err != nil {
			return nil, fmt.Errorf("no Kerberos ticket for the realm %s: %w", realm, explain(err))
		}
		l.ticket, l.key = reply.Ticket, reply.DecryptedEncPart.Key
	}
	service := types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, name)
	_, reply, err := l.client.TGSREQGenerateAndExchange(service, realm, l.ticket, l.key, false)
	if err != nil {
		return nil, fmt.Errorf("no Kerberos ticket for %s@%s: %w", name, realm, explain(err))
	}
	// The last tenth of a ticket's life allows for a server whose clock is ahead.
	life := time.Until(reply.DecryptedEncPart.EndTime)
	return &Ticket{
		server: server, clientName: l.client.Credentials.CName(), realm: home,
		ticket: reply.Ticket, key: reply.DecryptedEncPart.Key, goodUntil: time.Now().Add(life - life/10),
	}, nil
}
