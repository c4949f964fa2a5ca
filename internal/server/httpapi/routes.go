package httpapi

import "slices"

func (s *Server) ownRoutes() []route {
	return slices.Concat(
		s.nodeRoutes(),
		s.entryRoutes(),
		s.lockRoutes(),
		s.operationRoutes(),
		s.queryRoutes(),
		s.transferRoutes(),
		s.streamRoutes(),
		s.clusterRoutes(),
		s.backupRoutes(),
		s.auditRoutes(),
		s.standbyRoutes(),
		s.definitionRoutes(),
		s.reloadRoutes(),
		s.limitRoutes(),
		s.listenerRoutes(),
		s.queueRoutes(),
		s.consoleRoutes(),
	)
}
