package hbase

import (
	"errors"
	"strings"

	"github.com/promtsd/promtsd/internal/retry"
	"github.com/promtsd/promtsd/storage/table"
)

// exception is a Java exception from a server, without its stack.
type exception struct {
	class   string // without its package
	message string
}

func (e exception) Error() string { return e.class + ": " + e.message }

// Is maps exceptions to the contract's errors. Those that may be about one row are
// table.ErrRefused; those about a table, a user or a quota are not.
func (e exception) Is(target error) bool {
	switch e.class {
	case "FailedSanityCheckException":
		return target == table.ErrRefused && !strings.Contains(e.message, rowOutOfRange)
	case "DoNotRetryIOException", "RequestTooBigException", "RowTooBigException", "ConstraintException",
		"IllegalArgumentException", "CorruptHFileException", "CoprocessorException":
		return target == table.ErrRefused
	case "NoSuchColumnFamilyException":
		return target == table.ErrNoFamily
	}
	return false
}

const rowOutOfRange = "Requested row out of range"

func isException(err error, class string) bool {
	var e exception
	return errors.As(err, &e) && e.class == class
}

func newException(class, stack string) error {
	message, _, _ := strings.Cut(stack, "\n")
	// Messages can quote whole rows, and give the reason only after that.
	const prefix, suffix = 300, 200
	if len(message) > prefix+suffix {
		message = message[:prefix] + "..." + message[len(message)-suffix:]
	}
	message = strings.ToValidUTF8(message, "")
	e := exception{
		class:   class[strings.LastIndexByte(class, '.')+1:],
		message: strings.TrimSpace(strings.TrimPrefix(message, class+":")),
	}
	if e.class == "AccessDeniedException" && strings.Contains(e.message, "Insufficient permissions") {
		e.message += " (the user lacks a right: grant it RWC on the tables' namespace)"
	}
	switch e.class {
	case "FailedSanityCheckException":
		if strings.Contains(stack, rowOutOfRange) {
			return e // The row belongs to another region since a split.
		}
		return retry.Permanent(e)
	case "DoNotRetryIOException", "NoSuchColumnFamilyException", "AccessDeniedException",
		"RequestTooBigException", "RowTooBigException", "SpaceLimitingException", "QuotaExceededException",
		"ConstraintException", "IllegalArgumentException", "TableExistsException",
		"NamespaceNotFoundException", "NamespaceExistException", "CorruptHFileException", "CoprocessorException":
		return retry.Permanent(e)
	}
	// A class's ancestors are not sent, so anything else is taken for passing.
	return e
}
