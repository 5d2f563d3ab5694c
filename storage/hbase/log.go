package hbase

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/sirupsen/logrus"
)

// forwardLogs takes over the global logrus logger, which gohbase writes to.
// Its lines become debug lines, since every failure is also returned.
func forwardLogs(to *slog.Logger) {
	global := logrus.StandardLogger()
	global.SetOutput(io.Discard)
	hooks := logrus.LevelHooks{}
	hooks.Add(logHook{to})
	global.ReplaceHooks(hooks)
}

type logHook struct{ logger *slog.Logger }

func (logHook) Levels() []logrus.Level { return logrus.AllLevels }

func (h logHook) Fire(entry *logrus.Entry) error {
	if entry.Level == logrus.FatalLevel {
		// gohbase would exit over an empty znode. The look-up recovers this.
		panic(entry.Message)
	}
	fields := []any{"library", "gohbase"}
	for name, value := range entry.Data {
		fields = append(fields, name, fmt.Sprint(value))
	}
	h.logger.Debug(entry.Message, fields...)
	return nil
}
