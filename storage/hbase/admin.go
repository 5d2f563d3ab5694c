package hbase

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/tsuna/gohbase/hrpc"
	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/proto"

	"github.com/promtsd/promtsd/storage/table"
)

// createPatience allows for a busy master and many regions.
const createPatience = 2 * time.Minute

var legalName = regexp.MustCompile(`^([\pL\pN_]+:)?[\pL\pN_][\pL\pN_.-]*$`)

// checkName keeps out what would mean something else in hbase:meta's row keys.
func checkName(name string) error {
	if !legalName.MatchString(name) {
		return permanent{fmt.Errorf("%q is no HBase table name: use [NAMESPACE:]NAME, of letters, digits, '_', '-' and '.'", name)}
	}
	return nil
}

// Exists implements table.Store.
func (s *Store) Exists(ctx context.Context, name string) (bool, error) {
	err := persist(ctx, patience, func() error {
		_, err := s.table(name).load(ctx)
		return err
	})
	if errors.Is(err, table.ErrNoTable) {
		return false, nil
	}
	return err == nil, err
}

// Create implements table.Store. It makes a missing namespace too, and takes
// the best compression that is known to work.
func (s *Store) Create(ctx context.Context, spec table.Spec) error {
	exists, err := s.Exists(ctx, spec.Name)
	if err == nil && !exists {
		err = persist(ctx, createPatience, func() error { return s.create(ctx, spec) })
	}
	if err == nil {
		err = persist(ctx, createPatience, func() error { return s.table(spec.Name).serving(ctx, spec.Splits) })
	}
	if err != nil {
		return fmt.Errorf("create the HBase table %s: %w", spec.Name, err)
	}
	if spec.Expiry.With != "" {
		spec.Expiry.With = s.table(spec.Expiry.With).name
		t := s.table(spec.Name)
		s.mu.Lock()
		t.expiry = spec.Expiry
		s.mu.Unlock()
		s.watching.Do(func() { go s.watchDemands() })
	}
	return nil
}

func (s *Store) create(ctx context.Context, spec table.Spec) error {
	master, err := s.connectToMaster(ctx)
	if err != nil {
		return err
	}
	if err := s.learnVersion(ctx, master); err != nil {
		return err
	}
	codecs, err := s.codecsFor(ctx, master, spec)
	if err != nil {
		return err
	}
	for _, codec := range codecs {
		request := createRequest(spec, codec, s.version().blockEncoding())
		err = runProcedure(ctx, master, "CreateTable", request)
		if isException(err, "NamespaceNotFoundException") {
			namespace := &pb.NamespaceDescriptor{Name: request.TableSchema.TableName.Namespace}
			err = runProcedure(ctx, master, "CreateNamespace", &pb.CreateNamespaceRequest{NamespaceDescriptor: namespace})
			if err == nil || isException(err, "NamespaceExistException") {
				err = runProcedure(ctx, master, "CreateTable", request)
			}
		}
		if err == nil {
			s.logger.Info("Created an HBase table", "table", spec.Name, "compression", codec)
		}
		// The master tries a codec out first, and refuses one that it lacks so.
		if !isException(err, "DoNotRetryIOException") {
			break
		}
	}
	if isException(err, "TableExistsException") {
		return nil
	}
	return err
}

func createRequest(spec table.Spec, codec, encoding string) *pb.CreateTableRequest {
	attributes := map[string]string{"VERSIONS": "1", "COMPRESSION": codec, "BLOOMFILTER": "ROW", "DATA_BLOCK_ENCODING": encoding}
	families := map[string]map[string]string{}
	for _, family := range spec.Families {
		families[family] = attributes
	}
	create := hrpc.NewCreateTable(context.Background(), nil, families, hrpc.SplitKeys(spec.Splits))
	request := create.ToProto().(*pb.CreateTableRequest)
	request.TableSchema.TableName = tableName(spec.Name)
	return request
}

func tableName(name string) *pb.TableName {
	namespace, qualifier, qualified := strings.Cut(name, ":")
	if !qualified {
		namespace, qualifier = "default", name
	}
	return &pb.TableName{Namespace: []byte(namespace), Qualifier: []byte(qualifier)}
}

// runProcedure has the master start a procedure, and waits for its end.
func runProcedure(ctx context.Context, master *conn, method string, request proto.Message) error {
	ctx, cancel := context.WithTimeout(ctx, createPatience)
	defer cancel()
	var started pb.CreateTableResponse // Every such reply begins with the ID.
	if err := master.ask(ctx, method, request, &started); err != nil {
		return err
	}
	for {
		var result pb.GetProcedureResultResponse
		if err := master.ask(ctx, "getProcedureResult", &pb.GetProcedureResultRequest{ProcId: new(started.GetProcId())}, &result); err != nil {
			return err
		}
		if failure := result.GetException().GetGenericException(); failure != nil {
			return newException(failure.GetClassName(), failure.GetMessage())
		}
		if result.GetState() != pb.GetProcedureResultResponse_RUNNING {
			return nil
		}
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}

// serving reads a row of each region that the splits made.
func (t *Table) serving(ctx context.Context, splits [][]byte) error {
	keys := append([][]byte{{0}}, splits...)
	err := t.Get(ctx, keys, table.Filter{KeysOnly: true}, func(int, table.Row) error { return nil })
	if errors.Is(err, table.ErrNoTable) {
		return errors.New("another client has not finished creating it")
	}
	return err
}
