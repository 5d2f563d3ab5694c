package hbase

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/tsuna/gohbase/hrpc"
	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/proto"

	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/storage/table"
)

// createPatience allows for a busy master and many regions.
const createPatience = 2 * time.Minute

// admin creates tables through the master.
type admin struct {
	pool    *connPool
	version *clusterVersion
	logger  *slog.Logger
}

// create makes a table with the best codec that the master accepts. One that exists is no error.
func (a *admin) create(ctx context.Context, spec table.Spec) error {
	master, err := a.pool.master(ctx)
	if err != nil {
		return err
	}
	if err := a.version.learn(ctx, master); err != nil {
		return err
	}
	codecs, err := a.codecsFor(ctx, master, spec)
	if err != nil {
		return err
	}
	for _, codec := range codecs {
		err = createWithNamespace(ctx, master, createRequest(spec, codec, a.version.get().blockEncoding()))
		if err == nil {
			a.logger.Info("Created an HBase table", "table", spec.Name, "compression", codec)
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

// createWithNamespace creates a table, and first its namespace if that is missing.
func createWithNamespace(ctx context.Context, master *conn, request *pb.CreateTableRequest) error {
	err := runProcedure(ctx, master, "CreateTable", request)
	if !isException(err, "NamespaceNotFoundException") {
		return err
	}
	namespace := &pb.NamespaceDescriptor{Name: request.TableSchema.TableName.Namespace}
	err = runProcedure(ctx, master, "CreateNamespace", &pb.CreateNamespaceRequest{NamespaceDescriptor: namespace})
	if err != nil && !isException(err, "NamespaceExistException") {
		return err
	}
	return runProcedure(ctx, master, "CreateTable", request)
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
	poll := &pb.GetProcedureResultRequest{ProcId: new(started.GetProcId())}
	for {
		var result pb.GetProcedureResultResponse
		if err := master.ask(ctx, "getProcedureResult", poll, &result); err != nil {
			return err
		}
		if failure := result.GetException().GetGenericException(); failure != nil {
			return newException(failure.GetClassName(), failure.GetMessage())
		}
		if result.GetState() != pb.GetProcedureResultResponse_RUNNING {
			return nil
		}
		if err := retry.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}
