#include "condor/chirp.h"

#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define TIMEOUT_S 5

bool sg_chirp_find(struct sg_chirp *chirp)
{
	const char *path = sg_env_setting(environ, "_CONDOR_CHIRP_CONFIG");
	SG_AUTO_FREE char *text = path ? sg_read_file(path, NULL) : NULL;

	return text && sscanf(text, "%63s %7s %127s", chirp->host, chirp->port, chirp->cookie) == 3;
}

static void disconnect(struct sg_chirp *chirp)
{
	sg_close_at(&chirp->socket);
	chirp->socket = -1;
}

/* Each request is a line, and so is its answer: 0, or the code of a refusal. */
static bool ask(struct sg_chirp *chirp, const char *line)
{
	char answer[32];
	size_t length = 0;

	if (send(chirp->socket, line, strlen(line), MSG_NOSIGNAL) == (ssize_t)strlen(line))
		while (length < sizeof answer && read(chirp->socket, &answer[length], 1) == 1)
			if (answer[length++] == '\n')
				return answer[0] == '0';
	disconnect(chirp);
	return false;
}

static bool connect_to_starter(struct sg_chirp *chirp)
{
	const struct addrinfo wanted = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
	                                .ai_socktype = SOCK_STREAM};
	const struct timeval timeout = {.tv_sec = TIMEOUT_S};
	struct addrinfo *address;
	char line[sizeof chirp->cookie + 16];

	if (getaddrinfo(chirp->host, chirp->port, &wanted, &address) != 0)
		return false;
	chirp->socket = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	setsockopt(chirp->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
	setsockopt(chirp->socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
	SG_FORMAT(line, "cookie %s\n", chirp->cookie);

	bool is_connected = connect(chirp->socket, address->ai_addr, address->ai_addrlen) == 0 &&
	                    ask(chirp, line);

	freeaddrinfo(address);
	if (!is_connected)
		disconnect(chirp);
	return is_connected;
}

bool sg_chirp_set(struct sg_chirp *chirp, const char *name, const char *value)
{
	struct sg_buffer request = {0};

	if (chirp->socket < 0 && !connect_to_starter(chirp))
		return false;
	sg_buffer_add(&request, "set_job_attr_delayed %s ", name);
	for (; *value; value++)
		sg_buffer_add(&request, "%s%c", *value == ' ' || *value == '\\' ? "\\" : "",
		              *value);
	sg_buffer_add(&request, "\n");

	SG_AUTO_FREE char *line = sg_buffer_take(&request);

	return line && ask(chirp, line);
}
