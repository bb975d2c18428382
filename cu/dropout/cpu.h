#pragma once

void dropout_twin(const void *args); /* DropoutArgs */
