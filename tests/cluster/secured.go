package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"

	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/promtsd/promtsd/storage/hbase/kerberos"
)

// SecuredHBase demands Kerberos and checks grants. The methods of HBase that ask a server do not work on it.
type SecuredHBase struct {
	*HBase
	superuser *kerberos.Client
}

const coreSite = `<configuration>
<property><name>hadoop.security.authentication</name><value>kerberos</value></property>
<property><name>hadoop.security.authorization</name><value>true</value></property>
</configuration>
`

// StartSecuredHBase runs an HBase in the KDC's realm, and waits for its master. $KRB5_CONFIG must be
// the KDC's Config. The files go when the KDC is closed.
func StartSecuredHBase(kdc *KDC, protections string, options HBaseOptions) (*SecuredHBase, error) {
	keytab, err := kdc.Add("hbase/localhost")
	if err != nil {
		return nil, err
	}
	options.Dir, err = os.MkdirTemp(kdc.Dir, "hbase-")
	if err != nil {
		return nil, err
	}
	if err := writeFiles(filepath.Join(options.Dir, "conf"), map[string]string{"core-site.xml": coreSite}); err != nil {
		return nil, err
	}
	settings := map[string]string{
		"hbase.security.authentication": "kerberos",
		"hbase.security.authorization":  "true",
		"hbase.rpc.protection":          protections,
	}
	for _, role := range []string{"master", "regionserver"} {
		settings["hbase."+role+".kerberos.principal"] = "hbase/_HOST@" + Realm
		settings["hbase."+role+".keytab.file"] = keytab
	}
	for _, host := range []string{"master", "regionserver", "region"} {
		settings["hbase.coprocessor."+host+".classes"] = "org.apache.hadoop.hbase.security.access.AccessController"
	}
	maps.Copy(settings, options.Settings)
	options.Settings = settings
	options.Flags = slices.Concat(options.Flags, []string{"-Djava.security.krb5.conf=" + kdc.Config})

	h, err := LaunchHBase(options)
	if err != nil {
		return nil, err
	}
	s := &SecuredHBase{HBase: h, superuser: kerberos.New(kerberos.Options{Keytab: keytab})}
	h.Master.ready = func(ctx context.Context) error { return s.askAsSuperuser(ctx, "ListNamespaceDescriptors", nil) }
	if err := h.WaitReady(); err != nil {
		h.Close()
		return nil, err
	}
	return s, nil
}

// Grant does what the shell's grant USER, 'RWC', '@NAMESPACE' does. It takes effect a moment later.
func (s *SecuredHBase) Grant(user, namespace string) error {
	const read, write, create, ofNamespace = 0, 1, 3, 2
	actions := bytesField(1, []byte(namespace))
	for _, action := range []uint64{read, write, create} {
		actions = append(actions, numberField(2, action)...)
	}
	permission := slices.Concat(numberField(1, ofNamespace), bytesField(3, actions))
	request := bytesField(1, slices.Concat(bytesField(1, []byte(user)), bytesField(3, permission)))
	// The table of grants appears some time after the master serves.
	return poll(func(ctx context.Context) error { return s.askAsSuperuser(ctx, "Grant", request) })
}

func bytesField(number protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), value)
}

func numberField(number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), value)
}

// askAsSuperuser makes one call to the master, and returns only whether it failed.
func (s *SecuredHBase) askAsSuperuser(ctx context.Context, method string, request []byte) error {
	ticket, err := s.superuser.Ticket(ctx, "localhost")
	if err != nil {
		return err
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", loopback(s.masterPort))
	if err != nil {
		return err
	}
	defer socket.Close()
	deadline, _ := ctx.Deadline()
	if err := socket.SetDeadline(deadline); err != nil {
		return err
	}
	stream, err := s.superuser.Secure(ctx, socket, ticket)
	if err != nil {
		return err
	}
	header := slices.Concat(numberField(1, 1), bytesField(3, []byte(method)), numberField(4, 1))
	call := protowire.AppendBytes(protowire.AppendBytes(nil, header), request)
	for _, frame := range [][]byte{bytesField(2, []byte("MasterService")), call} {
		sized := append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
		if _, err := stream.Write(sized); err != nil {
			return err
		}
	}
	return readOutcome(stream)
}

func readOutcome(from io.Reader) error {
	var size uint32
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return err
	}
	frame, err := io.ReadAll(io.LimitReader(from, int64(size)))
	if err != nil {
		return err
	}
	encoded, _ := protowire.ConsumeBytes(frame)
	var header pb.ResponseHeader
	if err := proto.Unmarshal(encoded, &header); err != nil {
		return err
	}
	if header.Exception != nil {
		return errors.New(header.Exception.GetStackTrace())
	}
	return nil
}
