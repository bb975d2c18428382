#pragma once

void set_step_twin(const void *args); /* SetStepArgs */
